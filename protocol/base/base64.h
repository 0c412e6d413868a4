/* Base64 with one spelling for each value. */
#pragma once

#include "protocol/base/text.h"

void base64_put(Buf *out, Str bytes);
/* Replaces what `bytes` holds. False past 1 MiB, or for text that base64_put() would not write. */
bool base64_read(Str text, Buf *bytes);

/* The same in the URL alphabet, and without padding. */
void base64url_put(Buf *out, Str bytes);
bool base64url_read(Str text, Buf *bytes);
