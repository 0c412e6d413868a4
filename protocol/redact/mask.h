/*
 * Keeping configured secrets out of what goes to an agent.
 *
 * Redaction (redact.h) guesses freely, since a word too many missing from a log does no harm. An
 * agent writes back what it has read, so masking replaces known secrets and nothing else, and it
 * runs over every byte of every result.
 *
 * Nothing is decoded. Whoever holds a secret spells it in each form in which programs print
 * one (mask_forms.c), and makes a fingerprint of each: its length, a salted hash, and hashes of the
 * four-byte pieces of its end. The scan looks up four bytes out of every four or eight, however
 * many secrets there are, and takes the salted hash only where an end fits.
 *
 * So fingerprints give away a secret's length and its last 7 bytes, or its last 11 if it has 32 or
 * more. The rest can only be guessed.
 */
#pragma once

#include "protocol/base/text.h"

#define MASK_MIN_SECRET 8

/* The same for one fingerprint_salt(). NULL if the secret is too short to look for. */
char *mask_fingerprints(Str secret);

typedef struct Masker Masker;

Masker *masker_new(void);
void masker_free(Masker *masker);
DEFINE_AUTO(Masker, masker_free)
/* Takes what mask_fingerprints() made. Ignores those that it has. */
void masker_add(Masker *masker, const char *fingerprints);

/*
 * Each returns how many places it masked. If there are none, it appends nothing. A secret becomes
 * REDACTED, but in base64 it becomes as many asterisks, so that the whole still decodes.
 */
size_t mask_text(const Masker *masker, Buf *out, Str text);
/* `json` is valid JSON, or a run of whole tokens of it, and stays so. A number that holds a secret
 * becomes a string. A key that is changed ends in " #N", so that no two become equal. */
size_t mask_json(const Masker *masker, Buf *out, Str json);

/* The same two in place; the second for what `json` holds from the offset `from` on. */
size_t mask_text_in_place(const Masker *masker, Buf *text);
size_t mask_json_from(const Masker *masker, Buf *json, size_t from);

/* For a stream, of which `text` is a window: appends its bytes from `from` up to `to`, masked, also
 * where only a part of a secret lies between them. It goes on to the end of a secret that `to`
 * would split, and returns where it ended. */
size_t mask_text_part(const Masker *masker, Buf *out, Str text, size_t from, size_t to);
/* How much the window must hold on each side, for a secret in wrapped base64 too. 0 for no secrets.
 */
size_t mask_stream_reach(const Masker *masker);

/* Like str_head() and str_tail(), but shorter where the cut would leave a part of a secret. */
Str mask_safe_head(const Masker *masker, Str text, size_t max);
Str mask_safe_tail(const Masker *masker, Str text, size_t max);
/* How many bytes past the cut those two need to see. */
size_t mask_reach(const Masker *masker);
