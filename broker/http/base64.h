#pragma once

#include "protocol/runtime/text.h"

typedef enum Base64 {
    BASE64_PADDED,
    BASE64_URL, /* with - and _, and no padding */
} Base64;

/* Appends the bytes. False unless `text` is the one way to write them. */
bool base64_decode(Buf *out, Str text, Base64 kind);
