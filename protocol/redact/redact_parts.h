/* What the files behind redact.h share. */
#pragma once

#include "protocol/base/digest.h"
#include "protocol/base/map.h"
#include "protocol/redact/redact.h"

/* Which of the first `max` bytes of a text belong to a secret. */
typedef struct Marks {
    Str text;
    size_t max;
    char *secret; /* a flag for each byte; NULL until one is set */
} Marks;

void marks_set(Marks *marks, size_t from, size_t to);
/* Marks well-known tokens, private keys, passwords in URLs and values given to secret names. */
void marks_add_shapes(Marks *marks);
/* Those, and what the redactor knows. The caller frees `secret`. */
Marks marks_find(const Redactor *redactor, Str text, size_t max);
/* Appends the first `max` bytes, with REDACTED for each marked stretch. */
void marks_put(Buf *out, const Marks *marks);

/* By its key, or as the value in {"name": "API_KEY", "value": ...}. */
bool member_is_secret(const Json *object, const Json *key);
/* As in ["--password", ...]. */
bool follows_secret_flag(const Json *before, const Json *item);

#define MAX_LEARNT_BYTES (16 * KIB)
#define EDGE_BITS 12
#define SALT_DIGITS 32

typedef struct Fingerprint {
    struct Fingerprint *next; /* with the same start */
    size_t length;
    unsigned end;
    char salt[SALT_DIGITS + 1];
    Digest digest;
} Fingerprint;

struct Redactor {
    const Redactor *parent;
    Fingerprint **by_start; /* NULL until it has a fingerprint */
    Map known;              /* fingerprints, by their text */
    size_t longest;         /* of the fingerprints */
    VEC(Buf) learnt;
};

/* A few bits of the REDACT_MIN_SECRET bytes here: enough to rule out nearly every place. */
static inline UNUSED unsigned edge_of(const char *at) {
    uint32_t first;
    uint16_t second;
    memcpy(&first, at, sizeof(first));
    memcpy(&second, at + sizeof(first), sizeof(second));
    return (unsigned)((((uint64_t)second << 32 | first) * 0x9e3779b97f4a7c15) >> (64 - EDGE_BITS));
}

static inline UNUSED unsigned end_of(Str secret) {
    return edge_of(secret.data + secret.len - REDACT_MIN_SECRET);
}
