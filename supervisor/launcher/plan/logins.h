/* Takes the logins out of a tool's settings, so that a sandbox can have the rest. Each function
 * keeps what it knows to be plain and drops all else. */
#pragma once

#include "protocol/base/text.h"

/* Appends the text, with no user or password in any http(s) URL. False, with nothing appended, if
 * it would still hold something that looks like a secret. */
bool logins_strip_value(Buf *out, const char *text);

/* Each appends a whole file's plain settings. */
void logins_strip_npmrc(Buf *out, const char *text);
/* TOML, INI, or NAME=VALUE lines. */
void logins_strip_table(Buf *out, const char *text);
void logins_strip_maven(Buf *out, const char *text);
