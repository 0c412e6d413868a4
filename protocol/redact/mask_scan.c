/* Finding the forms that stand in one piece. */
#include "protocol/base/digest.h"
#include "protocol/redact/mask_parts.h"

#define BLOCK_SAMPLES 16
#define CHUNK_BYTES (32 * KIB)
#define PREFETCH_BYTES 2048

static uint32_t hash_before(Str text, size_t end, size_t back) {
    return (uint32_t)gram_key(text.data + end - GRAM_BYTES - back);
}

static bool grams_fit(const MaskFingerprint *fingerprint, size_t count, Str text, size_t end) {
    for (size_t back = 0; back < count; back++)
        if (hash_before(text, end, back) != fingerprint->grams[back])
            return false;
    return true;
}

static bool ends_at(const MaskFingerprint *fingerprint, Str text, size_t end) {
    if (end < fingerprint->length || !grams_fit(fingerprint, fingerprint->stride, text, end))
        return false;
    Digest digest = DIGEST_OF(str(fingerprint->salt),
                              (Str){text.data + end - fingerprint->length, fingerprint->length});
    return memcmp(digest.hex, fingerprint->digest, MASK_DIGEST_DIGITS) == 0;
}

/* Tries each end that the gram at `at` could be part of. Many forms can share a gram, such as the
 * "\u00" of an escape, and this takes no longer for it. */
static ALWAYS_INLINE void look_around(MaskScan *scan, size_t at, size_t stride) {
    const Masker *masker = scan->masker;
    const Str text = scan->text;
    const size_t first = MAX(at, stride - 1) + GRAM_BYTES;
    const size_t last = MIN(at + stride - 1 + GRAM_BYTES, text.len);
    for (size_t end = first; end <= last; end++) {
        const uint64_t key = end_key(hash_before(text, end, 0), hash_before(text, end, stride - 1));
        if (!filter_may_hold(masker->ends, key))
            continue;
        for (const MaskFingerprint *form = masker->buckets[key >> masker->ends.shift]; form;
             form = form->next) {
            if (!grams_fit(form, stride, text, end))
                continue;
            if (form->phase < FORM_NOT_BASE64)
                scan->base64_end = MAX(scan->base64_end, end);
            if (scan->spans && ends_at(form, text, end))
                vec_push(scan->spans, (Span){end - form->length, end, form->phase});
        }
    }
}

__attribute__((noinline)) static void look_at(MaskScan *scan, size_t at) {
    if (!gram_key(scan->text.data + at) && !scan->masker->wants_zeros)
        return;
    if (scan->masker->stride == SHORT_STRIDE)
        look_around(scan, at, SHORT_STRIDE);
    else
        look_around(scan, at, LONG_STRIDE);
}

bool mask_is_in_base64_end(const Masker *masker, Str text, size_t at) {
    MaskScan scan = {masker, text};
    look_at(&scan, at);
    return scan.base64_end;
}

static ALWAYS_INLINE void take_sample(MaskScan *scan, KeyFilter grams, const char *at) {
    if (__builtin_expect(filter_may_hold(grams, gram_key(at)), 0))
        look_at(scan, (size_t)(at - scan->text.data));
}

/* Takes the samples that start before `end`. This is nearly all of the work: four instructions for
 * each. Inlined, so that `stride` is a constant. */
static ALWAYS_INLINE void sample_by(MaskScan *scan, size_t end, size_t stride) {
    const KeyFilter grams = scan->masker->grams;
    const size_t block = BLOCK_SAMPLES * stride, ahead = MIN(PREFETCH_BYTES, scan->text.len - end);
    const char *at = scan->text.data + scan->at;
    for (size_t blocks = (end - scan->at) / block; blocks > 0; blocks--, at += block) {
        for (size_t line = 0; line < block; line += 64)
            __builtin_prefetch(at + ahead + line);
#pragma GCC unroll 16
        for (size_t i = 0; i < BLOCK_SAMPLES; i++)
            take_sample(scan, grams, at + i * stride);
    }
    size_t rest = (size_t)(at - scan->text.data);
    for (; rest < end; rest += stride)
        take_sample(scan, grams, scan->text.data + rest);
    scan->at = rest;
}

static ALWAYS_INLINE void sample(MaskScan *scan, size_t end) {
    if (scan->masker->stride == SHORT_STRIDE)
        sample_by(scan, end, SHORT_STRIDE);
    else
        sample_by(scan, end, LONG_STRIDE);
}

FOR_AVX2 static void sample_avx2(MaskScan *scan, size_t end) {
    sample(scan, end);
}

void mask_scan_past(MaskScan *scan, size_t offset) {
    const size_t starts = scan->text.len - MIN(scan->text.len, GRAM_BYTES - 1);
    if (scan->at >= MIN(offset, starts))
        return;
    const size_t end = MIN(MAX(offset, scan->at + CHUNK_BYTES), starts);
    if (scan->masker->has_avx2)
        sample_avx2(scan, end);
    else
        sample(scan, end);
}
