/*
 * Taking secrets out of text that is stored or shown: configured secrets, the values of
 * secret-looking keys, and well-known token shapes.
 *
 * The processes that redact may not hold the configured secrets. They get a print of each, which
 * is enough to recognise it: its length, a few bits of its start, and a salted SHA-256.
 */
#pragma once

#include "protocol/json/json.h"

#define REDACTED "[redacted]"
#define REDACT_LEAST_SECRET 6

/* For the supervisor. The same within one process. NULL if the secret is too short to look for. */
char *secret_print(Str secret);
/* Whether a key, variable, header or flag with this name usually holds a secret. */
bool name_looks_secret(Str name);

typedef struct Redactor Redactor;

/* It also knows all that `parent` knows, which may be NULL and must outlive it. Cheap. */
Redactor *redactor_new(const Redactor *parent);
void redactor_free(Redactor *redactor);
DEFINE_AUTO(Redactor, redactor_free)
/* Ignores those that it has. */
void redactor_add_prints(Redactor *redactor, List prints);
/* Learns the values under secret-looking keys, so that an echo of them elsewhere is caught. */
void redactor_learn(Redactor *redactor, const Json *value);

/* Appends the text. Returns whether anything was replaced. */
bool redact_text(const Redactor *redactor, Buf *out, Str text);

typedef struct RedactLimits {
    /* A longer string is cut to this, and followed by its length and hash. 0 is no limit. */
    size_t string_bytes;
    /* Once this much is written, the rest of each open array or object becomes one such note. */
    size_t total_bytes;
} RedactLimits;

/* Appends the value as JSON on one line. What is neither redacted nor cut keeps its bytes. */
void redact_json(const Redactor *redactor, Buf *out, const Json *value, RedactLimits limits);
