/*
 * Which of a config's values must stay out of logs. Each function adds what it finds to `secrets`.
 * A path or a plain setting is left out: it would be blanked wherever it occurs.
 */
#pragma once

#include "protocol/base/text.h"

/* A value from a place that is meant for secrets: a key, or a file. */
void secrets_add(Strings *secrets, const char *value);
/* A value taken from the variable `name`, or from an env file. */
void secrets_from_variable(Strings *secrets, const char *name, const char *value);
void secrets_from_setting(Strings *secrets, const char *name, const char *value);
void secrets_from_header(Strings *secrets, const char *value);
void secrets_from_url(Strings *secrets, const char *text);
void secrets_from_arguments(Strings *secrets, List arguments);
