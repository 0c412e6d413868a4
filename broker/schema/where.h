/* Naming a place in a document, and quoting from one, in bounded text. */
#pragma once

#include "protocol/json/json.h"

/* Appends "at /json/pointer", or "at the top level". A key stands for its member. */
void where_put(Buf *out, const Json *root, const Json *node);
/* Appends `text` made visible, cut to `max` bytes and "..." if it is longer. */
void where_quote(Buf *out, Str text, size_t max);
/* Fills `error` with the place and the cause, and returns false. */
bool where_refuse(Error *error, const Json *root, const Json *node, const char *format, ...)
    PRINTF(4, 5);
