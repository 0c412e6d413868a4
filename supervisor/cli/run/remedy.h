/* What in the config would allow the thing that a record says was refused. */
#pragma once

#include "protocol/json/json.h"

/* Each returns a sentence for a person, from the record of that name. */
char *remedy_for_call(const Json *record);
char *remedy_for_egress(const Json *record);
char *remedy_for_boundary(const Json *record);
/* From the words with which a monitor refused a change or a program. */
char *remedy_for_cause(const char *cause);
