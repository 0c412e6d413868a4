#include "protocol/redact/mask.h"

#include "protocol/base/digest.h"
#include "protocol/base/map.h"
#include "protocol/redact/mask_forms.h"
#include "protocol/redact/redact.h"

#include <ctype.h>
#include <endian.h>
#include <stdio.h>

/* A gram is four bytes. A form gives the hashes of its last `stride` grams, which overlap, so a
 * scan that takes one gram at every `stride` bytes meets one of them. */
#define GRAM_BYTES 4
#define GRAM_BITS 21
#define SHORT_STRIDE 4
#define LONG_STRIDE 8
#define LONG_SECRET 32
#define BUCKETS 4096
#define SALT_DIGITS 16
#define DIGEST_DIGITS 16
#define BLOCK_SAMPLES 8
#define PREFETCH_BYTES 2048
#define WRAP_MIN 60 /* the shortest lines of base64 in common use are Ruby's */
#define WRAP_SAMPLE 16
#define SEAM_BYTES ((size_t)2 * LONG_STRIDE) /* on each side of a line break */
#define ALWAYS_INLINE inline __attribute__((always_inline))

typedef struct MaskFingerprint MaskFingerprint;

typedef struct Gram {
    struct Gram *next; /* in its bucket */
    const MaskFingerprint *of;
    uint32_t hash;
} Gram;

struct MaskFingerprint {
    size_t length;
    unsigned phase, stride;
    char salt[SALT_DIGITS + 1], digest[DIGEST_DIGITS + 1];
    Gram grams[LONG_STRIDE]; /* from the form's end backwards */
};

struct Masker {
    Map fingerprints; /* by their text */
    size_t longest;
    unsigned stride; /* the least of any fingerprint; 0 while there is none */
    Gram *buckets[BUCKETS];
    uint8_t wanted[(1 << GRAM_BITS) / 8]; /* a bit for each gram's hash */
};

typedef struct Span {
    size_t from, to;
    unsigned phase;
} Span;

typedef VEC(Span) Spans;

static void spans_clear(Spans *spans) {
    vec_clear(spans);
}
DEFINE_SCOPED(Spans, spans_clear)

static inline uint32_t gram_hash(const char *at) {
    uint32_t gram;
    memcpy(&gram, at, sizeof(gram));
    return gram * 0x9e3779b1U >> (32 - GRAM_BITS);
}

char *mask_fingerprints(Str secret) {
    char salt[SALT_DIGITS + 1] = "";
    SCOPED(SecretForms) forms = {0};
    Buf out = {0};
    if (secret.len < MASK_MIN_SECRET)
        return NULL;
    memcpy(salt, fingerprint_salt(), SALT_DIGITS);
    unsigned stride = secret.len < LONG_SECRET ? SHORT_STRIDE : LONG_STRIDE;
    secret_forms(&forms, secret);
    VEC_EACH (form, &forms) {
        Str bytes = buf_str(&form->bytes);
        buf_printf(&out, "%zx %x %x %s %.*s", bytes.len, form->phase, stride, salt, DIGEST_DIGITS,
                   DIGEST_OF(str(salt), bytes).hex);
        for (size_t back = 0; back < stride; back++)
            buf_printf(&out, " %x", gram_hash(bytes.data + bytes.len - GRAM_BYTES - back));
        buf_putc(&out, ';');
    }
    return buf_take(&out);
}

Masker *masker_new(void) {
    return NEW(Masker);
}

void masker_free(Masker *masker) {
    if (masker)
        map_free_values(&masker->fingerprints);
    free(masker);
}

static bool fingerprint_read(MaskFingerprint *fingerprint, Str text) {
    AUTO_FREE char *copy = str_dup(text);
    int used = 0;
    if (sscanf(copy, "%zx %x %x %" SPELL(SALT_DIGITS) "s %" SPELL(DIGEST_DIGITS) "s%n",
               &fingerprint->length, &fingerprint->phase, &fingerprint->stride, fingerprint->salt,
               fingerprint->digest, &used) != 5 ||
        (fingerprint->stride != SHORT_STRIDE && fingerprint->stride != LONG_STRIDE) ||
        fingerprint->length < fingerprint->stride + GRAM_BYTES - 1)
        return false;
    char *at = copy + used;
    for (size_t back = 0; back < fingerprint->stride; back++)
        fingerprint->grams[back] =
            (Gram){NULL, fingerprint, strtoul(at, &at, 16) % (1 << GRAM_BITS)};
    return true;
}

static void want_grams(Masker *masker, const MaskFingerprint *fingerprint) {
    for (const Gram *gram = fingerprint->grams; gram < fingerprint->grams + masker->stride; gram++)
        masker->wanted[gram->hash / 8] |= (uint8_t)(1 << gram->hash % 8);
}

/* A shorter stride needs fewer grams of each form, and the others would only be false leads. */
static void set_stride(Masker *masker, unsigned stride) {
    if (masker->stride)
        memset(masker->wanted, 0, sizeof(masker->wanted));
    masker->stride = stride;
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        for (const Gram *gram = masker->buckets[bucket]; gram; gram = gram->next)
            want_grams(masker, gram->of);
}

static void add_fingerprint(Masker *masker, Str text) {
    if (map_get(&masker->fingerprints, text))
        return;
    AUTO_FREE MaskFingerprint *fingerprint = NEW(MaskFingerprint);
    if (!fingerprint_read(fingerprint, text))
        return;
    if (!masker->stride || fingerprint->stride < masker->stride)
        set_stride(masker, fingerprint->stride);
    for (Gram *gram = fingerprint->grams; gram < fingerprint->grams + masker->stride; gram++) {
        gram->next = masker->buckets[gram->hash % BUCKETS];
        masker->buckets[gram->hash % BUCKETS] = gram;
    }
    want_grams(masker, fingerprint);
    masker->longest = MAX(masker->longest, fingerprint->length);
    map_put(&masker->fingerprints, text, steal(&fingerprint));
}

void masker_add(Masker *masker, const char *fingerprints) {
    for (const char *at = fingerprints, *end; (end = strchr(at, ';')); at = end + 1)
        add_fingerprint(masker, (Str){at, (size_t)(end - at)});
}

/* ---- Finding ---- */

static bool grams_fit(const MaskFingerprint *fingerprint, size_t count, Str text, size_t end) {
    if (end > text.len || end < count + GRAM_BYTES - 1)
        return false;
    for (size_t back = 0; back < count; back++)
        if (gram_hash(text.data + end - GRAM_BYTES - back) != fingerprint->grams[back].hash)
            return false;
    return true;
}

static bool ends_at(const MaskFingerprint *fingerprint, Str text, size_t end) {
    if (end < fingerprint->length || !grams_fit(fingerprint, fingerprint->stride, text, end))
        return false;
    Digest digest = DIGEST_OF(str(fingerprint->salt),
                              (Str){text.data + end - fingerprint->length, fingerprint->length});
    return memcmp(digest.hex, fingerprint->digest, DIGEST_DIGITS) == 0;
}

static inline bool is_wanted(const Masker *masker, uint32_t hash) {
    return masker->wanted[hash / 8] >> hash % 8 & 1;
}

/* True if the end of a form is there, with or without the rest of it. `spans` may be NULL. */
static bool look_at(const Masker *masker, Str text, size_t at, Spans *spans) {
    uint32_t hash = gram_hash(text.data + at);
    bool end_seen = false;
    for (const Gram *gram = masker->buckets[hash % BUCKETS]; gram; gram = gram->next) {
        size_t end = at + GRAM_BYTES + (size_t)(gram - gram->of->grams);
        if (gram->hash != hash || !grams_fit(gram->of, masker->stride, text, end))
            continue;
        end_seen = true;
        if (spans && ends_at(gram->of, text, end))
            vec_push(spans, (Span){end - gram->of->length, end, gram->of->phase});
    }
    return end_seen;
}

/* A bit for each of up to 64 blocks that may hold a wanted gram. This is nearly all of the work. It
 * tests whole bytes of `wanted`, and has no branch on the text: with many secrets, wrong guesses
 * would cost more than the look-ups. */
static ALWAYS_INLINE uint64_t sift(const Masker *masker, const char *at, size_t blocks,
                                   size_t stride, size_t ahead) {
    uint64_t left = 0;
    for (size_t block = 0; block < blocks; block++, at += BLOCK_SAMPLES * stride) {
        uint8_t any = 0;
        __builtin_prefetch(at + ahead);
#pragma GCC unroll 16
        for (size_t i = 0; i < BLOCK_SAMPLES; i++)
            any |= masker->wanted[gram_hash(at + i * stride) / 8];
        left |= (uint64_t)(any != 0) << block;
    }
    return left;
}

/* Inlined, so that `stride` is a constant. Returns what look_at() does, for the whole text. */
static ALWAYS_INLINE bool scan(const Masker *masker, Str text, size_t stride, Spans *spans) {
    size_t block = BLOCK_SAMPLES * stride, at = 0;
    bool end_seen = false;
    for (size_t blocks; (blocks = MIN((text.len - at) / block, 64)); at += blocks * block) {
        size_t ahead = MIN(PREFETCH_BYTES, text.len - at - blocks * block);
        uint64_t left = sift(masker, text.data + at, blocks, stride, ahead);
        for (; left; left &= left - 1) {
            size_t start = at + (size_t)__builtin_ctzll(left) * block;
#pragma GCC unroll 16
            for (size_t i = 0; i < BLOCK_SAMPLES; i++)
                if (is_wanted(masker, gram_hash(text.data + start + i * stride)))
                    end_seen |= look_at(masker, text, start + i * stride, spans);
        }
    }
    for (; at + GRAM_BYTES <= text.len; at += stride)
        if (is_wanted(masker, gram_hash(text.data + at)))
            end_seen |= look_at(masker, text, at, spans);
    return end_seen;
}

static int by_start(const void *a, const void *b) {
    const Span *left = a, *right = b;
    return (left->from > right->from) - (left->from < right->from);
}

static bool scan_any(const Masker *masker, Str text, Spans *spans) {
    return masker->stride == SHORT_STRIDE ? scan(masker, text, SHORT_STRIDE, spans)
                                          : scan(masker, text, LONG_STRIDE, spans);
}

static inline bool is_base64(char byte) {
    return isalnum((unsigned char)byte) | (byte == '+') | (byte == '/');
}

/* The size of a line break at `at`, plain or escaped, with the next line's indent. 0 for none. */
static size_t break_size(Str text, size_t at) {
    size_t end = at;
    for (const char *kind = "\rr\nn"; *kind; kind += 2) {
        size_t letter = end;
        while (letter < text.len && letter < end + 4 && text.data[letter] == '\\')
            letter++;
        if (letter < text.len && text.data[letter] == kind[letter > end])
            end = letter + 1;
    }
    while (end > at && end < text.len && text.data[end] == ' ')
        end++;
    return end - at;
}

/* A line of base64, and the size of the break after it. The last has none. */
typedef struct WrappedLine {
    size_t start, end, gap;
} WrappedLine;

static WrappedLine line_at(Str text, size_t start) {
    size_t end = start;
    while (end < text.len && is_base64(text.data[end]))
        end++;
    return (WrappedLine){start, end, end > start ? break_size(text, end) : 0};
}

/* Whether the break after `line` stands at `at` too, with a line after it. */
static ALWAYS_INLINE bool has_same_break(Str text, WrappedLine line, size_t at) {
    if (at + line.gap >= text.len)
        return false;
    for (size_t i = 0; i < line.gap; i++)
        if (text.data[at + i] != text.data[line.end + i])
            return false;
    return is_base64(text.data[at + line.gap]);
}

/* Most lines are as long as the one before, and need no look at each byte. */
static ALWAYS_INLINE WrappedLine line_after(Str text, WrappedLine line) {
    const size_t start = line.end + line.gap, end = start + line.end - line.start;
    if (end - start < WRAP_MIN)
        return line_at(text, start);
    const size_t gap = has_same_break(text, line, end) ? line.gap : break_size(text, end);
    return gap && is_base64(text.data[end - 1]) ? (WrappedLine){start, end, gap}
                                                : line_at(text, start);
}

/* Two grams tell whether a break splits the end of a form. The first has all but one of its bytes
 * before the break, and the second lies a stride further. `before` and `after` are the break's two
 * sides. */
static inline bool is_seam_wanted(const Masker *masker, const char *before, const char *after) {
    uint32_t gram;
    memcpy(&gram, before - GRAM_BYTES, sizeof(gram));
    gram = htole32(le32toh(gram) >> 8 | (uint32_t)(uint8_t)*after << 24);
    return is_wanted(masker, gram_hash((const char *)&gram)) |
           is_wanted(masker, gram_hash(after + masker->stride - (GRAM_BYTES - 1)));
}

/* The same two grams, looked at closely. `seam` starts with the last bytes before `next`, and is
 * left starting with the last up to its end. */
static bool seam_splits_an_end(const Masker *masker, char seam[2 * SEAM_BYTES], Str next) {
    const size_t first = SEAM_BYTES - (GRAM_BYTES - 1), taken = MIN(next.len, SEAM_BYTES);
    const Str joined = {seam, 2 * SEAM_BYTES};
    memcpy(seam + SEAM_BYTES, next.data, taken);
    const bool splits = look_at(masker, joined, first, NULL) ||
                        look_at(masker, joined, first + masker->stride, NULL);
    memmove(seam, seam + taken, SEAM_BYTES - taken);
    memcpy(seam + SEAM_BYTES - taken, next.data + next.len - taken, taken);
    return splits;
}

/* Whether any break does, in the lines from `start` on. If none does, `end` is where they end. */
static bool splits_an_end(const Masker *masker, Str text, size_t start, size_t *end) {
    char seam[2 * SEAM_BYTES] = "";
    WrappedLine line = line_at(text, start);
    for (WrappedLine next; line.gap; line = next) {
        next = line_after(text, line);
        const char *before = text.data + line.end;
        const Str after = {text.data + next.start, next.end - next.start};
        __builtin_prefetch(text.data + MIN(line.end + PREFETCH_BYTES, text.len));
        if (line.end - line.start >= SEAM_BYTES) {
            if (after.len >= SEAM_BYTES && !is_seam_wanted(masker, before, after.data))
                continue;
            memcpy(seam, before - SEAM_BYTES, SEAM_BYTES);
        }
        if (seam_splits_an_end(masker, seam, after))
            return true;
    }
    *end = line.end;
    return false;
}

/* Scans the lines of base64 from `start` on as one. A secret gets a span in each line that it
 * touches, so that the breaks stay. Returns where the lines end. */
static size_t scan_joined(const Masker *masker, Str text, size_t start, Spans *spans) {
    SCOPED(Buf) joined = {0};
    SCOPED(Spans) lines = {0};
    SCOPED(Spans) found = {0};
    WrappedLine last = line_at(text, start);
    for (;; last = line_after(text, last)) {
        vec_push(&lines, (Span){last.start, last.end});
        buf_put(&joined, (Str){text.data + last.start, last.end - last.start});
        if (!last.gap)
            break;
    }
    scan_any(masker, buf_str(&joined), &found);
    size_t offset = 0, first = 0;
    if (found.count)
        qsort(found.data, found.count, sizeof(Span), by_start);
    VEC_EACH (line, &lines) {
        const size_t next = offset + line->to - line->from;
        while (first < found.count && found.data[first].to <= offset)
            first++;
        for (size_t i = first; i < found.count && found.data[i].from < next; i++) {
            const Span *span = &found.data[i];
            const size_t from = MAX(span->from, offset), to = MIN(span->to, next);
            if (span->phase < FORM_NOT_BASE64 && from < to)
                vec_push(spans, (Span){line->from + from - offset, line->from + to - offset,
                                       (unsigned)(span->phase + from - span->from) % 4});
        }
        offset = next;
    }
    return last.end;
}

/* Whether none of 16 bytes is below '+', as a space, a quote and a line feed are. */
static inline bool could_be_base64(const char *at) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t words[2];
    memcpy(words, at, sizeof(words));
    return !(((words[0] - ones * '+') | (words[1] - ones * '+')) & ones * 0x80);
}

/* `base64`, MIME and PEM break their lines, and a secret with them. `mark` starts a break. Other
 * text costs one look in every 44 bytes. Lines are joined only where a form's end may lie in them:
 * whole, as `end_seen` says, or split. */
static void scan_wrapped(const Masker *masker, Str text, char mark, bool end_seen, Spans *spans) {
    for (size_t at = 0, done = 0; at + WRAP_SAMPLE <= text.len; at += WRAP_MIN - WRAP_SAMPLE) {
        if (!could_be_base64(text.data + at))
            continue;
        const char *next = memchr(text.data + at, mark, text.len - at);
        if (!next)
            return;
        at = (size_t)(next - text.data);
        const size_t end = at - (at > done && next[-1] == '\r');
        size_t start = end;
        while (start > done && is_base64(text.data[start - 1]))
            start--;
        if (end - start < WRAP_MIN || !break_size(text, end))
            continue;
        if (end_seen || splits_an_end(masker, text, start, &done))
            done = scan_joined(masker, text, start, spans);
        at = done;
    }
}

/* In order, with those that overlap joined. */
static Spans find(const Masker *masker, Str text, bool is_json) {
    Spans spans = {0};
    if (!masker->stride)
        return spans;
    const bool end_seen = scan_any(masker, text, &spans);
    scan_wrapped(masker, text, is_json ? '\\' : '\n', end_seen, &spans);
    if (spans.count == 0)
        return spans;
    qsort(spans.data, spans.count, sizeof(Span), by_start);
    Span *last = spans.data;
    VEC_EACH (span, &spans) {
        if (span->from < last->to)
            last->to = MAX(last->to, span->to);
        else
            *++last = *span;
    }
    spans.count = (size_t)(last - spans.data) + 1;
    return spans;
}

/* ---- Replacing ---- */

static void put_mask(Buf *out, const Span *span, size_t characters) {
    if (span->phase >= FORM_NOT_BASE64)
        buf_puts(out, REDACTED);
    else
        for (size_t i = 0; i < characters; i++)
            buf_putc(out, "Kioq"[(span->phase + i) % 4]); /* the base64 of three asterisks */
}

size_t mask_text(const Masker *masker, Buf *out, Str text) {
    SCOPED(Spans) spans = find(masker, text, false);
    size_t copied = 0;
    VEC_EACH (span, &spans) {
        buf_put(out, (Str){text.data + copied, span->from - copied});
        put_mask(out, span, span->to - span->from);
        copied = span->to;
    }
    if (spans.count)
        buf_put(out, (Str){text.data + copied, text.len - copied});
    return spans.count;
}

size_t mask_text_part(const Masker *masker, Buf *out, Str text, size_t from, size_t to) {
    SCOPED(Spans) spans = find(masker, text, false);
    VEC_EACH (span, &spans) {
        if (span->to <= from || span->from >= to)
            continue;
        size_t start = MAX(span->from, from);
        buf_put(out, (Str){text.data + from, start - from});
        put_mask(out, span, span->to - start);
        from = span->to;
    }
    if (from < to)
        buf_put(out, (Str){text.data + from, to - from});
    return MAX(from, to);
}

size_t mask_stream_reach(const Masker *masker) {
    return masker->longest ? 2 * (masker->longest + WRAP_MIN) : 0;
}

typedef struct MaskRewrite {
    Buf *out;
    Str json;
    size_t at, copied, masked;
    const Span *span, *spans_end;
} MaskRewrite;

/* Whether a secret lies in the next `size` bytes. If so, `span` is the first. */
static bool touches_secret(MaskRewrite *rewrite, size_t size) {
    while (rewrite->span < rewrite->spans_end && rewrite->span->to <= rewrite->at)
        rewrite->span++;
    return rewrite->span < rewrite->spans_end && rewrite->span->from < rewrite->at + size;
}

static void copy_up_to_here(MaskRewrite *rewrite) {
    buf_put(rewrite->out,
            (Str){rewrite->json.data + rewrite->copied, rewrite->at - rewrite->copied});
    rewrite->copied = rewrite->at;
}

/* Of the next character in a string, which may be an escape. 0 at the string's end. */
static size_t character_size(const MaskRewrite *rewrite) {
    const unsigned char *at = (const unsigned char *)rewrite->json.data + rewrite->at;
    size_t left = rewrite->json.len - rewrite->at;
    if (left < 2 || at[0] == '"')
        return 0;
    if (at[0] == '\\')
        return MIN(left, at[1] == 'u' ? 6U : 2U);
    return MIN(left, at[0] >= 0xf0 ? 4U : at[0] >= 0xe0 ? 3U : at[0] >= 0xc0 ? 2U : 1U);
}

static bool is_key(const MaskRewrite *rewrite) {
    size_t at = rewrite->at + 1;
    while (at < rewrite->json.len && isspace((unsigned char)rewrite->json.data[at]))
        at++;
    return at < rewrite->json.len && rewrite->json.data[at] == ':';
}

/* Only whole characters are replaced, wherever a span begins and ends. */
static void rewrite_string(MaskRewrite *rewrite) {
    size_t before = rewrite->masked;
    rewrite->at++;
    for (size_t size; (size = character_size(rewrite));) {
        if (!touches_secret(rewrite, size)) {
            rewrite->at += size;
            continue;
        }
        size_t characters = 0;
        copy_up_to_here(rewrite);
        for (; rewrite->at < rewrite->span->to && (size = character_size(rewrite)); characters++)
            rewrite->at += size;
        put_mask(rewrite->out, rewrite->span, characters);
        rewrite->copied = rewrite->at;
        rewrite->masked++;
    }
    if (rewrite->masked > before && is_key(rewrite)) {
        copy_up_to_here(rewrite);
        buf_printf(rewrite->out, " #%zu", rewrite->masked);
    }
    rewrite->at++;
}

static void rewrite_number(MaskRewrite *rewrite) {
    size_t size = 1;
    while (rewrite->at + size < rewrite->json.len &&
           strchr("0123456789+-.eE", rewrite->json.data[rewrite->at + size]))
        size++;
    if (touches_secret(rewrite, size)) {
        copy_up_to_here(rewrite);
        buf_puts(rewrite->out, "\"" REDACTED "\"");
        rewrite->copied += size;
        rewrite->masked++;
    }
    rewrite->at += size;
}

size_t mask_json(const Masker *masker, Buf *out, Str json) {
    SCOPED(Spans) spans = find(masker, json, true);
    if (spans.count == 0)
        return 0;
    MaskRewrite rewrite = {out, json, .span = spans.data, .spans_end = spans.data + spans.count};
    while (rewrite.at < json.len && rewrite.span < rewrite.spans_end) {
        char byte = json.data[rewrite.at];
        if (byte == '"')
            rewrite_string(&rewrite);
        else if (byte == '-' || isdigit((unsigned char)byte))
            rewrite_number(&rewrite);
        else
            rewrite.at++;
    }
    rewrite.at = json.len;
    if (rewrite.masked)
        copy_up_to_here(&rewrite);
    return rewrite.masked;
}

size_t mask_text_in_place(const Masker *masker, Buf *text) {
    Buf masked = {0};
    size_t count = mask_text(masker, &masked, buf_str(text));
    if (count) {
        buf_clear(text);
        *text = masked;
    }
    return count;
}

size_t mask_json_from(const Masker *masker, Buf *json, size_t from) {
    SCOPED(Buf) masked = {0};
    size_t count = mask_json(masker, &masked, (Str){buf_text(json) + from, json->len - from});
    if (count) {
        buf_resize(json, from);
        buf_put(json, buf_str(&masked));
    }
    return count;
}

/* ---- Cutting ---- */

size_t mask_reach(const Masker *masker) {
    return masker->longest;
}

/* The secret that a cut at this offset would split, or else an empty span there. */
static Span span_across(const Masker *masker, Str text, size_t cut) {
    size_t from = cut - MIN(cut, masker->longest), to = MIN(text.len, cut + masker->longest);
    SCOPED(Spans) spans = find(masker, (Str){text.len ? text.data + from : "", to - from}, false);
    VEC_EACH (span, &spans)
        if (from + span->from < cut && cut < from + span->to)
            return (Span){from + span->from, from + span->to};
    return (Span){cut, cut};
}

Str mask_safe_head(const Masker *masker, Str text, size_t max) {
    return str_head(text, span_across(masker, text, str_head(text, max).len).from);
}

Str mask_safe_tail(const Masker *masker, Str text, size_t max) {
    size_t cut = text.len - str_tail(text, max).len;
    return str_tail(text, text.len - span_across(masker, text, cut).to);
}
