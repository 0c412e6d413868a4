/* Cutting a text beside a secret, and never through one. */
#include "protocol/redact/mask_parts.h"

size_t mask_stream_reach(const Masker *masker) {
    return masker->longest ? 2 * (masker->longest + WRAP_MIN) : 0;
}

size_t mask_reach(const Masker *masker) {
    return masker->longest;
}

/* The secret that a cut at this offset would split, or else an empty span there. */
static Span span_across(const Masker *masker, Str text, size_t cut) {
    size_t from = cut - MIN(cut, masker->longest), to = MIN(text.len, cut + masker->longest);
    SCOPED(Spans)
    spans = mask_find(masker, (Str){text.len ? text.data + from : "", to - from}, false);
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
