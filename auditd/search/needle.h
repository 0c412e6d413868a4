/* Finding a person's text in the strings and numbers of a record, never in its keys: in either
 * case, and however the agent's JSON spelt it. */
#pragma once

#include "protocol/base/text.h"

#define NEEDLE_MAX_BYTES (4 * KIB)

typedef struct Needle Needle;

Needle *needle_new(const char *text, Error *error);
void needle_free(Needle *needle);
bool needle_is_in(Needle *needle, Str line);
