/* Replacing the secrets that were found. */
#include "protocol/redact/mask_parts.h"
#include "protocol/redact/redact.h"

#include <ctype.h>

static void put_mask(Buf *out, const Span *span, size_t characters) {
    if (span->phase >= FORM_NOT_BASE64)
        buf_puts(out, REDACTED);
    else
        for (size_t i = 0; i < characters; i++)
            buf_putc(out, "Kioq"[(span->phase + i) % 4]); /* the base64 of three asterisks */
}

size_t mask_text(const Masker *masker, Buf *out, Str text) {
    SCOPED(Spans) spans = mask_find(masker, text, false);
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
    SCOPED(Spans) spans = mask_find(masker, text, false);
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
    SCOPED(Spans) spans = mask_find(masker, json, true);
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
