/* Finding every secret in a text. `base64`, MIME and PEM break their lines, and a secret with them.
 * So beside the scan for forms in one piece, this looks at each break between such lines. */
#include "protocol/redact/mask_lines.h"

#define SEAM_BYTES ((size_t)2 * LONG_STRIDE) /* on each side of a line break */

static int by_start(const void *a, const void *b) {
    const Span *left = a, *right = b;
    return (left->from > right->from) - (left->from < right->from);
}

static void spans_sort(Spans *spans) {
    if (spans->count)
        qsort(spans->data, spans->count, sizeof(Span), by_start);
}

/* The two grams of is_seam_wanted(), looked at closely. `seam` starts with the last bytes before
 * `next`, and is left starting with the last up to its end. */
static bool seam_splits_an_end(const Masker *masker, char seam[2 * SEAM_BYTES], Str next) {
    const size_t first = SEAM_BYTES - (GRAM_BYTES - 1), taken = MIN(next.len, SEAM_BYTES);
    const Str joined = {seam, 2 * SEAM_BYTES};
    memcpy(seam + SEAM_BYTES, next.data, taken);
    const bool splits = mask_is_in_base64_end(masker, joined, first) ||
                        mask_is_in_base64_end(masker, joined, first + masker->stride);
    memmove(seam, seam + taken, SEAM_BYTES - taken);
    memcpy(seam + SEAM_BYTES - taken, next.data + next.len - taken, taken);
    return splits;
}

/* Whether the end of a form may lie after `first`, in the lines that go on from it: whole, or split
 * by a break. If not, `end` is where those lines end. */
static bool may_hold_an_end(MaskScan *scan, WrappedLine first, size_t *end) {
    const Str text = scan->text;
    char seam[2 * SEAM_BYTES] = "";
    WrappedLine line = first;
    for (WrappedLine next; line.gap; line = next) {
        line = lines_pass_regular(scan, line);
        next = line_after(text, line);
        mask_scan_past(scan, next.end);
        const char *before = text.data + line.end;
        const Str after = {text.data + next.start, next.end - next.start};
        if (line.end - line.start >= SEAM_BYTES) {
            if (after.len >= SEAM_BYTES &&
                !is_seam_wanted(scan->masker->grams, scan->masker->stride, before, after.data))
                continue;
            memcpy(seam, before - SEAM_BYTES, SEAM_BYTES);
        }
        if (seam_splits_an_end(scan->masker, seam, after))
            return true;
    }
    *end = line.end;
    return scan->base64_end > first.end;
}

/* Scans the lines of base64 from `last` on as one. A secret gets a span in each line that it
 * touches, so that the breaks stay. Returns where the lines end. */
static size_t scan_joined(const MaskScan *scan, WrappedLine last) {
    const Str text = scan->text;
    SCOPED(Buf) joined = {0};
    SCOPED(Spans) lines = {0};
    SCOPED(Spans) found = {0};
    for (;; last = line_after(text, last)) {
        vec_push(&lines, (Span){last.start, last.end});
        buf_put(&joined, (Str){text.data + last.start, last.end - last.start});
        if (!last.gap)
            break;
    }
    mask_scan_past(&(MaskScan){scan->masker, buf_str(&joined), &found}, joined.len);
    spans_sort(&found);
    size_t offset = 0, first = 0;
    VEC_EACH (line, &lines) {
        const size_t next = offset + line->to - line->from;
        while (first < found.count && found.data[first].to <= offset)
            first++;
        for (size_t i = first; i < found.count && found.data[i].from < next; i++) {
            const Span *span = &found.data[i];
            const size_t from = MAX(span->from, offset), to = MIN(span->to, next);
            if (span->phase < FORM_NOT_BASE64 && from < to)
                vec_push(scan->spans, (Span){line->from + from - offset, line->from + to - offset,
                                             (unsigned)(span->phase + from - span->from) % 4});
        }
        offset = next;
    }
    return last.end;
}

/* Wrapped base64 begins with a line of WRAP_MIN digits or more, whose break starts with `mark`. */
static bool begins_wrapping(Str text, WrappedLine line, char mark) {
    if (!line.gap || line.end - line.start < WRAP_MIN)
        return false;
    return text.data[line.end + (line.gap > 1 && text.data[line.end] == '\r')] == mark;
}

static void scan_wrapped(MaskScan *scan, char mark) {
    const Str text = scan->text;
    size_t done = 0;
    for (size_t at = 0; at + SAMPLE_BYTES <= text.len; at = MAX(at + SAMPLED_BYTES, done)) {
        mask_scan_past(scan, at + SAMPLED_BYTES);
        for (uint64_t left = lines_sample(scan, at, mark); left; left &= left - 1) {
            const size_t sample = at + (size_t)__builtin_ctzll(left) * SAMPLE_STEP;
            if (sample < done)
                continue;
            const WrappedLine first = line_around(text, sample, WRAP_MIN + scan->masker->longest);
            done = first.end;
            if (begins_wrapping(text, first, mark) && may_hold_an_end(scan, first, &done))
                done = scan_joined(scan, first);
        }
    }
}

Spans mask_find(const Masker *masker, Str text, bool is_json) {
    Spans spans = {0};
    if (!masker->stride)
        return spans;
    MaskScan scan = {masker, text, &spans};
    if (text.len > WRAP_MIN)
        scan_wrapped(&scan, is_json ? '\\' : '\n');
    mask_scan_past(&scan, text.len);
    if (spans.count == 0)
        return spans;
    spans_sort(&spans);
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
