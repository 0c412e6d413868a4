/*
 * Taking secrets out of text that is stored or shown: configured secrets, the values of
 * secret-looking keys, and well-known token shapes.
 *
 * The processes that redact may not hold the configured secrets. They get a fingerprint of each,
 * which is enough to recognise it: its length, a few bits of its start and of its end, and a salted
 * SHA-256.
 */
#pragma once

#include "protocol/json/json.h"

#define REDACTED "[redacted]"
#define REDACT_MIN_SECRET 6
#define REDACT_MAX_LEARNT 64

/* For the supervisor. The same within one process. NULL if the secret is too short to look for. */
char *secret_fingerprint(Str secret);
/* Adds one for each secret that is long enough. */
void fingerprints_of(Strings *fingerprints, List secrets);
/* Random, unless it was set. Processes with the same salt make the same fingerprints and masks. */
const char *fingerprint_salt(void);
void fingerprint_salt_set(const char *salt);
/* Whether a key, variable, header or flag with this name usually holds a secret. */
bool name_looks_secret(Str name);

typedef struct Redactor Redactor;

/* It also knows all that `parent` knows, which may be NULL and must outlive it. Cheap. */
Redactor *redactor_new(const Redactor *parent);
void redactor_free(Redactor *redactor);
DEFINE_AUTO(Redactor, redactor_free)
/* Ignores those that it has. */
void redactor_add_fingerprints(Redactor *redactor, List fingerprints);
/* Learns the values under secret-looking keys, so that an echo of them elsewhere is caught. One
 * redactor learns at most REDACT_MAX_LEARNT, of up to 16 KiB each. */
void redactor_learn(Redactor *redactor, const Json *value);

/* Appends the text. Returns whether anything was replaced. */
bool redact_text(const Redactor *redactor, Buf *out, Str text);
/* The same for the first `max` bytes. A secret that lies across that cut is still found, so use
 * this in place of str_head() before redact_text(). */
bool redact_text_head(const Redactor *redactor, Buf *out, Str text, size_t max);
/* The same, with no copy if there is no secret. The result lies in `text` or in `scratch`, which
 * must be empty. */
Str redacted_head(const Redactor *redactor, Str text, size_t max, Buf *scratch);
/* How much text after such a cut is needed for that. */
size_t redact_reach(const Redactor *redactor);

typedef struct RedactLimits {
    /* A longer string is cut to this, and followed by its length and hash. 0 is no limit. */
    size_t string_bytes;
    /* Once this much is written, the rest of each open array or object becomes one such note. A
     * string that would go past it is cut there. 0 is no limit. */
    size_t total_bytes;
    /* Past that, each further member of the outermost object still gets room for a path, out of
     * this much more. So one large argument hides no other. */
    size_t spare_bytes;
    /* For a person who decides: secrets stay, only string values are cut, and no letter is spelt as
     * an escape. */
    bool to_read;
    /* Each note is just "[cut]", so what is cut costs nothing. */
    bool unhashed;
} RedactLimits;

/* Appends the value as JSON on one line. What is neither redacted nor cut keeps its bytes. A key
 * that is changed ends in " #N", its place in its object, so that no two become equal. */
void redact_json(const Redactor *redactor, Buf *out, const Json *value, RedactLimits limits);
