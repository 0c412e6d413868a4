/*
 * The text of a PROJECT_FILE that a person last trusted, for each folder. It lies in the state
 * folder, which no sandbox sees: a line of JSON with the folder and a hash, and then the text.
 */
#pragma once

#include "protocol/base/text.h"

/* `text` stays empty if none is trusted. It fails if that cannot be told. */
bool trusted_read(const char *state_dir, const char *folder, Buf *text, Error *error);
/* An empty text ends the trust. After a failure, what was trusted still is. */
bool trusted_write(const char *state_dir, const char *folder, Str text, Error *error);
