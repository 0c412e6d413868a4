/* Making fingerprints, and filing them where the scan looks. */
#include "protocol/base/digest.h"
#include "protocol/redact/mask_parts.h"
#include "protocol/redact/redact.h"

#include <stdio.h>

#define LONG_SECRET 32
#define MIN_FILTER_BITS 9
#define KEY_FACTOR_INVERSE 0x9937733dU

_Static_assert((uint32_t)(KEY_FACTOR *KEY_FACTOR_INVERSE) == 1, "a hash must give its gram's key");

char *mask_fingerprints(Str secret) {
    char salt[MASK_SALT_DIGITS + 1] = "";
    SCOPED(SecretForms) forms = {0};
    Buf out = {0};
    if (secret.len < MASK_MIN_SECRET)
        return NULL;
    memcpy(salt, fingerprint_salt(), MASK_SALT_DIGITS);
    unsigned stride = secret.len < LONG_SECRET ? SHORT_STRIDE : LONG_STRIDE;
    secret_forms(&forms, secret);
    VEC_EACH (form, &forms) {
        Str bytes = buf_str(&form->bytes);
        buf_printf(&out, "%zx %x %x %s %.*s", bytes.len, form->phase, stride, salt,
                   MASK_DIGEST_DIGITS, DIGEST_OF(str(salt), bytes).hex);
        for (size_t back = 0; back < stride; back++)
            buf_printf(&out, " %x", (uint32_t)gram_key(bytes.data + bytes.len - GRAM_BYTES - back));
        buf_putc(&out, ';');
    }
    return buf_take(&out);
}

Masker *masker_new(void) {
    Masker *masker = NEW(Masker);
    masker->has_avx2 = HAS_AVX2;
    return masker;
}

void masker_free(Masker *masker) {
    if (!masker)
        return;
    map_free_values(&masker->fingerprints);
    free(masker->grams.words);
    free(masker->ends.words);
    free(masker->buckets);
    free(masker);
}

static bool fingerprint_read(MaskFingerprint *fingerprint, Str text) {
    AUTO_FREE char *copy = str_dup(text);
    int used = 0;
    if (sscanf(copy, "%zx %x %x %" SPELL(MASK_SALT_DIGITS) "s %" SPELL(MASK_DIGEST_DIGITS) "s%n",
               &fingerprint->length, &fingerprint->phase, &fingerprint->stride, fingerprint->salt,
               fingerprint->digest, &used) != 5 ||
        (fingerprint->stride != SHORT_STRIDE && fingerprint->stride != LONG_STRIDE) ||
        fingerprint->length < fingerprint->stride + GRAM_BYTES - 1)
        return false;
    char *at = copy + used;
    for (size_t back = 0; back < fingerprint->stride; back++)
        fingerprint->grams[back] = (uint32_t)strtoul(at, &at, 16);
    return true;
}

static size_t filter_words(KeyFilter filter) {
    return (size_t)1 << (64 - filter.shift);
}

static void filter_reset(KeyFilter *filter, unsigned bits) {
    filter->shift = 64 - bits;
    filter->words = xrealloc(filter->words, filter_words(*filter), sizeof(uint64_t));
    memset(filter->words, 0xff, filter_words(*filter) * sizeof(uint64_t));
}

/* False if it claimed the key already. */
static bool filter_add(KeyFilter *filter, uint64_t key) {
    const bool is_new = !filter_may_hold(*filter, key);
    filter->words[key >> filter->shift] &= ~key;
    return is_new;
}

/* A shorter stride needs fewer grams of each form, and the others would only be false leads. */
static void file_fingerprint(Str text UNUSED, void *value, void *context) {
    MaskFingerprint *fingerprint = value;
    Masker *masker = context;
    for (size_t back = 0; back < masker->stride; back++) {
        const uint32_t gram = fingerprint->grams[back] * KEY_FACTOR_INVERSE;
        masker->gram_count += filter_add(&masker->grams, gram_key((const char *)&gram));
        masker->wants_zeros |= gram == 0;
    }
    const uint64_t key = end_key(fingerprint->grams[0], fingerprint->grams[masker->stride - 1]);
    filter_add(&masker->ends, key);
    fingerprint->next = masker->buckets[key >> masker->ends.shift];
    masker->buckets[key >> masker->ends.shift] = fingerprint;
}

static void file_all(Masker *masker, unsigned bits) {
    filter_reset(&masker->grams, bits);
    filter_reset(&masker->ends, bits - 1);
    free(masker->buckets);
    masker->buckets = xalloc(filter_words(masker->ends) * sizeof(MaskFingerprint *));
    masker->gram_count = 0;
    map_each(&masker->fingerprints, file_fingerprint, masker);
}

static void add_fingerprint(Masker *masker, Str text) {
    if (map_get(&masker->fingerprints, text))
        return;
    AUTO_FREE MaskFingerprint *read = NEW(MaskFingerprint);
    if (!fingerprint_read(read, text))
        return;
    MaskFingerprint *fingerprint = steal(&read);
    map_put(&masker->fingerprints, text, fingerprint);
    masker->longest = MAX(masker->longest, fingerprint->length);
    if (!masker->stride || fingerprint->stride < masker->stride) {
        masker->stride = fingerprint->stride;
        file_all(masker, MIN_FILTER_BITS);
    } else {
        file_fingerprint(text, fingerprint, masker);
    }
    /* With five grams for every eight words, one look-up in 500 is a false lead. */
    while (masker->gram_count * 8 > filter_words(masker->grams) * 5)
        file_all(masker, 64 - masker->grams.shift + 1);
}

void masker_add(Masker *masker, const char *fingerprints) {
    for (const char *at = fingerprints, *end; (end = strchr(at, ';')); at = end + 1)
        add_fingerprint(masker, (Str){at, (size_t)(end - at)});
}
