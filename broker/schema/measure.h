/* Exact facts about JSON values. Each takes time in proportion to the value's text. */
#pragma once

#include "protocol/json/json.h"

/* A value, and a hash that is the same wherever json_equal() holds. */
typedef struct Hashed {
    uint64_t hash;
    const Json *value;
} Hashed;

uint64_t measure_hash(const Json *value, Buf *scratch);
/* Fills `out` with an array's items, in order of hash and then of position. */
void measure_hash_items(const Json *array, Hashed *out, Buf *scratch);

/* A string's length in code points. */
size_t measure_length(const Json *string, Buf *scratch);

/* digits * 10^exponent */
typedef struct Divisor {
    uint64_t digits;
    int64_t exponent;
} Divisor;

/* False unless the number is positive and has at most SCHEMA_MAX_DIVISOR_DIGITS digits. */
bool measure_divisor(const Json *number, Divisor *divisor);
bool measure_is_multiple(const Json *number, Divisor divisor);
