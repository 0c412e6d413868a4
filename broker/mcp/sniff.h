/*
 * Finds the id of a message that could not be parsed, so that the right request can be failed. It
 * takes any number of bytes in constant memory, and decides nothing but who is told.
 */
#pragma once

#include "protocol/base/text.h"

#define SNIFF_MAX_ID 256

/* A zeroed one is ready. */
typedef struct Sniff {
    size_t depth;
    bool in_string, after_backslash, in_value, in_id;
    char token[SNIFF_MAX_ID + 1];
    size_t token_len;

    bool has_method;
    char id[SNIFF_MAX_ID + 1]; /* a JSON string or number; empty until one is found */
} Sniff;

void sniff_feed(Sniff *sniff, Str bytes);
