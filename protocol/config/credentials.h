/*
 * Which of a config's values are masked on their way to an agent. Each function adds what it finds
 * to `found`, and does nothing if that is NULL.
 *
 * The test is stricter than the one for logs (secrets.h), because a false mask corrupts a file that
 * the agent reads and writes back. A value must stand in a place for secrets, or look random. Of a
 * value with parts (a URL, a header, JSON, a connection string) only the secret parts count.
 */
#pragma once

#include "protocol/base/text.h"

/* From a place that is meant for secrets: a key, a token or a file. */
void credentials_add(Strings *found, const char *value);
/* From a variable, header or flag of this name. */
void credentials_from_setting(Strings *found, const char *name, const char *value);
/* From NAME=VALUE or "Name: value". */
void credentials_from_assignment(Strings *found, const char *text);
void credentials_from_arguments(Strings *found, List arguments);
/* From the settings of remote.h. The path of the server's URL may hold a key too. */
void credentials_from_remote(Strings *found, List settings);
