/*
 * What the files behind mask.h share.
 *
 * A gram is four bytes. A form's end is its last `stride` grams, which overlap, so a scan that
 * takes one gram at every `stride` bytes meets one of them. It then asks ever dearer questions:
 * whether any form's end has that gram, whether any has the bytes around it, which forms those are,
 * and last whether the salted hash is right.
 */
#pragma once

#include "protocol/base/map.h"
#include "protocol/redact/mask.h"
#include "protocol/redact/mask_forms.h"

#define GRAM_BYTES 4
#define SHORT_STRIDE 4
#define LONG_STRIDE 8
#define MASK_SALT_DIGITS 16
#define MASK_DIGEST_DIGITS 16
#define KEY_FACTOR 0x9e3779b97f4a7c15
#define WRAP_MIN 60 /* the shortest lines of base64 in common use are Ruby's */

/* The loops that see every byte are inlined into two functions each: one for any processor, and one
 * for those with AVX2 and BMI2. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#else
#define FOR_AVX2
#define HAS_AVX2 false
#endif

/* A set of 64-bit keys that now and then claims one too many. A key's top bits pick a word, and the
 * key clears its own bits in that. So a look-up is one load and one test, and the grams of 100
 * secrets fit in the processor's nearest cache. */
typedef struct KeyFilter {
    uint64_t *words;
    unsigned shift;
} KeyFilter;

static ALWAYS_INLINE UNUSED bool filter_may_hold(KeyFilter filter, uint64_t key) {
    return !(filter.words[key >> filter.shift] & key);
}

/* Its low half is the gram's hash, which is what a fingerprint holds. */
static ALWAYS_INLINE UNUSED uint64_t gram_key(const char *at) {
    uint32_t gram;
    memcpy(&gram, at, sizeof(gram));
    return gram * KEY_FACTOR;
}

/* From the hashes of an end's last gram and its first. */
static ALWAYS_INLINE UNUSED uint64_t end_key(uint32_t last, uint32_t first) {
    return ((uint64_t)last << 32 | first) * KEY_FACTOR;
}

typedef struct MaskFingerprint {
    struct MaskFingerprint *next; /* in its bucket */
    size_t length;
    unsigned phase, stride;
    uint32_t grams[LONG_STRIDE]; /* their hashes, from the form's end backwards */
    char salt[MASK_SALT_DIGITS + 1], digest[MASK_DIGEST_DIGITS + 1];
} MaskFingerprint;

struct Masker {
    Map fingerprints; /* by their text */
    size_t longest;
    unsigned stride; /* the least of any fingerprint; 0 while there is none */
    bool has_avx2;

    KeyFilter grams, ends;
    MaskFingerprint **buckets; /* one for each word of `ends` */
    size_t gram_count;         /* of different ones */
    bool wants_zeros;          /* a gram of NULs has the key 0, which every filter claims */
};

typedef struct Span {
    size_t from, to;
    unsigned phase;
} Span;

typedef VEC(Span) Spans;

static inline UNUSED void spans_clear(Spans *spans) {
    vec_clear(spans);
}
DEFINE_SCOPED(Spans, spans_clear)

/* Every secret in the text: in order, with those that overlap joined. */
Spans mask_find(const Masker *masker, Str text, bool is_json);

/* A search for forms that stand in one piece. It goes only as far as it is asked, so that the
 * search for wrapped ones can follow while the text is still in the cache. */
typedef struct MaskScan {
    const Masker *masker;
    Str text;
    Spans *spans;
    size_t at;
    size_t base64_end; /* where the last end of a base64 form lay, with or without the rest */
} MaskScan;

/* Finds at least the forms that end by `offset`. */
void mask_scan_past(MaskScan *scan, size_t offset);
/* Whether the gram at `at` is in the end of a base64 form, with or without the rest of it. */
bool mask_is_in_base64_end(const Masker *masker, Str text, size_t at);
