/* The search for secrets, against one that holds the secrets and tries every place. */
#include "protocol/base/base64.h"
#include "protocol/redact/mask_parts.h"
#include "tests/unit/unit.h"

#define DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

static unsigned seed = 20261231;

static size_t below(size_t bound) {
    return (size_t)rand_r(&seed) * bound / ((size_t)RAND_MAX + 1);
}

#define ANY(...)                                                                                   \
    ({                                                                                             \
        List choices_ = LIST(__VA_ARGS__);                                                         \
        choices_[below(list_count(choices_))];                                                     \
    })

static void put_from(Buf *out, Str alphabet, size_t count) {
    while (count-- > 0)
        buf_putc(out, alphabet.data[below(alphabet.len)]);
}

/* ---- The plain search. It sets a flag for each byte of a secret. ---- */

/* `places` says where each byte of `text` came from. It is NULL unless lines were joined. */
static void flag_forms(const SecretForms *forms, Str text, const size_t *places, bool *flags) {
    VEC_EACH (form, forms) {
        const char *end = text.data + text.len, *at = text.data;
        if (places && form->phase == FORM_NOT_BASE64)
            continue;
        for (; (at = memmem(at, (size_t)(end - at), form->bytes.data, form->bytes.len)); at++)
            for (size_t i = (size_t)(at - text.data), left = form->bytes.len; left > 0; i++, left--)
                flags[places ? places[i] : i] = true;
    }
}

static size_t control_size(const char *at, char byte, char letter) {
    const size_t backslashes = strspn(at, "\\");
    if (*at == byte)
        return 1;
    return backslashes >= 1 && backslashes <= 4 && at[backslashes] == letter ? backslashes + 1 : 0;
}

static size_t break_size(const char *at) {
    size_t size = control_size(at, '\r', 'r');
    size += control_size(at + size, '\n', 'n');
    return size ? size + strspn(at + size, " ") : 0;
}

static void search_plainly(const SecretForms *forms, const Buf *text, bool is_json, bool *flags) {
    AUTO_FREE size_t *places = xalloc(text->len * sizeof(size_t));
    flag_forms(forms, buf_str(text), NULL, flags);
    for (size_t at = 0; at < text->len; at++) {
        size_t width = strspn(text->data + at, DIGITS), gap = 1;
        const char *end = text->data + at + width;
        if (width < WRAP_MIN || end[*end == '\r'] != (is_json ? '\\' : '\n')) {
            at += width;
            continue;
        }
        SCOPED(Buf) joined = {0};
        for (; gap && (width = strspn(text->data + at, DIGITS)); at += gap) {
            for (; width > 0; width--) {
                places[joined.len] = at;
                buf_putc(&joined, text->data[at++]);
            }
            gap = break_size(text->data + at);
        }
        flag_forms(forms, buf_str(&joined), places, flags);
    }
}

/* ---- Texts ---- */

typedef struct Known {
    Masker *masker;
    SecretForms forms, plain;
} Known;

static void learn_secret(Known *known, size_t min_length) {
    Buf secret = {0};
    SecretForms forms = {0};
    const Str alphabet = below(20) ? str(ANY(DIGITS, "abcdef0123456789", "ab", "Zk39/+\"\\ &=%"))
                                   : (Str){"\0\0\0a", 4};
    put_from(&secret, alphabet, min_length + below(below(15) ? 40 : 600));
    AUTO_FREE char *fingerprints = mask_fingerprints(buf_str(&secret));
    masker_add(known->masker, fingerprints);
    secret_forms(&forms, buf_str(&secret));
    VEC_EACH (form, &forms)
        vec_push(&known->forms, *form);
    vec_clear(&forms);
    vec_push(&known->plain, (SecretForm){secret});
}

/* Whole, or spoilt in one place, so that its end may still be there. */
static void put_one_of(Buf *out, const SecretForms *forms) {
    const Str form = buf_str(&forms->data[below(forms->count)].bytes);
    buf_put(out, form);
    if (below(4) == 0)
        out->data[out->len - 1 - below(form.len)] ^= 1;
}

static void put_base64(Buf *out, const Known *known, bool is_json) {
    static const size_t widths[] = {60, 64, 76, 76, 59, 120, 129, 1100, SIZE_MAX};
    const char *gap = is_json ? ANY("\\n", "\\r\\n", "\\\\n", "\\n      ", "\\n         ")
                              : ANY("\n", "\r\n", "\n  ");
    const size_t width = widths[below(COUNT(widths))], unevenness = below(3) * below(3);
    SCOPED(Buf) bytes = {0};
    SCOPED(Buf) digits = {0};
    for (size_t parts = 1 + below(3); parts > 0; parts--) {
        for (size_t left = below(below(8) ? 200 : 9000); left > 0; left--)
            buf_putc(&bytes, (char)below(256));
        if (below(2))
            put_one_of(&bytes, &known->plain);
    }
    base64_put(&digits, buf_str(&bytes));
    for (size_t at = 0, size; at < digits.len; at += size) {
        size = below(5) < unevenness ? 1 + below(below(2) ? 8 : 90) : width;
        size = MIN(size, digits.len - at);
        buf_puts(out, at ? gap : "");
        buf_put(out, (Str){digits.data + at, size});
    }
}

static void put_text(Buf *out, const Known *known, bool is_json) {
    for (size_t parts = 1 + below(6); parts > 0; parts--) {
        if (below(2)) {
            put_base64(out, known, is_json);
        } else {
            put_from(out, str(ANY("etaoin shrdlu.,", "\\u0036 ", "{}[]\":,01ab", "\xc3\xa9\x80z")),
                     below(below(8) ? 70 : 9000));
            put_one_of(out, &known->forms);
        }
        if (parts > 1)
            buf_puts(out, is_json ? ANY(".\\n", "\\\"", "\\n.\\n") : ANY(".\n", "\n\n"));
    }
}

/* Returns how many places it found. */
static size_t check(Known *known, const Buf *text, bool is_json) {
    AUTO_FREE bool *expected = xalloc(text->len);
    /* With no NUL after it, so that a sanitizer sees any byte too many. */
    AUTO_FREE char *exact = memcpy(xalloc(text->len), buf_text(text), text->len);
    size_t places = 0;
    search_plainly(&known->forms, text, is_json, expected);
    for (int avx2 = 0; avx2 <= HAS_AVX2; avx2++) {
        AUTO_FREE bool *found = xalloc(text->len);
        known->masker->has_avx2 = avx2;
        SCOPED(Spans) spans = mask_find(known->masker, (Str){exact, text->len}, is_json);
        VEC_EACH (span, &spans)
            memset(found + span->from, true, span->to - span->from);
        for (size_t at = 0; at < text->len; at++)
            if (found[at] != expected[at])
                fail_msg("byte %zu of %zu is %s: %.200s", at, text->len,
                         found[at] ? "no secret" : "missed", text->data + at - MIN(at, 150));
        places = spans.count;
    }
    return places;
}

TEST(it_finds_what_a_plain_search_finds) {
    size_t places = 0;
    for (int round = 0; round < 60; round++) {
        Known known = {masker_new()};
        /* Enough of them make the filters grow. A short one, however late, changes the stride. */
        for (size_t count = round % 10 < 2 ? 70 : 1 + below(4); count > 0; count--)
            learn_secret(&known, round % 2 && count <= 2 ? MASK_MIN_SECRET : 32);
        for (int turn = 0; turn < 60; turn++) {
            SCOPED(Buf) text = {0};
            put_text(&text, &known, turn % 2);
            places += check(&known, &text, turn % 2);
        }
        masker_free(known.masker);
        secret_forms_clear(&known.forms);
        secret_forms_clear(&known.plain);
    }
    assert_true(places > 5000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_finds_what_a_plain_search_finds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
