/* What the files behind redact.h share. */
#pragma once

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
