/* SHA-256 and random identifiers. */
#pragma once

#include "protocol/base/text.h"

/* A SHA-256 in lower-case hexadecimal. */
typedef struct Digest {
    char hex[65];
} Digest;

Digest digest_of(Str bytes);
/* Hashes each part with its length, so that no other parts give the same digest. */
Digest digest_of_parts(const Str *parts, size_t count);
#define DIGEST_OF(...) digest_of_parts((Str[]){__VA_ARGS__}, COUNT(((Str[]){__VA_ARGS__})))
/* The same for the texts of a list. */
Digest digest_of_list(List list);

void random_fill(void *out, size_t size);
/* Fills `out` with `size - 1` random hexadecimal digits and a NUL. */
void random_hex(char *out, size_t size);

typedef struct Uuid {
    char text[37];
} Uuid;
/* Version 7: it starts with the time, which keeps an index on it compact. */
Uuid uuid_new(void);
