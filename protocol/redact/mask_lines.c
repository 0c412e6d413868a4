#include "protocol/redact/mask_lines.h"

#include "protocol/redact/mask_bits.h"

#define MAX_REGULAR_WIDTH 96

static bool is_base64(char byte) {
    static const bool digits[256] = {['A' ... 'Z'] = true,
                                     ['a' ... 'z'] = true,
                                     ['0' ... '9'] = true,
                                     ['+'] = true,
                                     ['/'] = true};
    return digits[(unsigned char)byte];
}

/* The size of a line break at `at`, or 0. */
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

/* Hashes and long names pass a sample in much other text, so neither step has a branch on it. */
static ALWAYS_INLINE uint64_t sample_lines(const ByteTests *tests, Str text, size_t at, char mark) {
    static const bool starts_break[256] = {['\\'] = true, ['\n'] = true, ['\r'] = true};
    const size_t count = MIN((text.len - at - SAMPLE_BYTES) / SAMPLE_STEP + 1, 64);
    const char *first = text.data + at;
    uint64_t passed = 0, likely = 0;
#pragma GCC unroll 4
    for (size_t i = count; i-- > 0;)
        passed = passed * 2 + tests->is_sample(first + i * SAMPLE_STEP);
    if (text.len - at < SAMPLED_BYTES + BITS_BYTES)
        return passed;
    if (passed == UINT64_MAX && !holds(first, SAMPLED_BYTES + BITS_BYTES, mark))
        return 0;
    for (; passed; passed &= passed - 1) {
        const char *rest = first + (size_t)__builtin_ctzll(passed) * SAMPLE_STEP + SAMPLE_BYTES;
        const char *end =
            rest + __builtin_ctzll(~tests->digit_bits(rest) | (uint64_t)1 << SAMPLE_STEP);
        likely |=
            passed & -passed & -(uint64_t)(starts_break[(unsigned char)end[0]] & (end[1] != '"'));
    }
    return likely;
}

FOR_AVX2 static uint64_t sample_lines_avx2(Str text, size_t at, char mark) {
    return sample_lines(&avx2_tests, text, at, mark);
}

uint64_t lines_sample(const MaskScan *scan, size_t at, char mark) {
    return scan->masker->has_avx2 ? sample_lines_avx2(scan->text, at, mark)
                                  : sample_lines(&plain_tests, scan->text, at, mark);
}

static WrappedLine line_at(Str text, size_t start) {
    size_t end = start;
    while (text.len - end >= SAMPLE_BYTES && is_sample(text.data + end))
        end += SAMPLE_BYTES;
    while (end < text.len && is_base64(text.data[end]))
        end++;
    return (WrappedLine){start, end, end > start ? break_size(text, end) : 0};
}

WrappedLine line_around(Str text, size_t at, size_t reach) {
    WrappedLine line = line_at(text, at);
    const size_t least = at - MIN(at, reach);
    while (line.start - least >= SAMPLE_BYTES && is_sample(text.data + line.start - SAMPLE_BYTES))
        line.start -= SAMPLE_BYTES;
    while (line.start > least && is_base64(text.data[line.start - 1]))
        line.start--;
    return line;
}

/* A byte that every break like the one after `line` has. */
static char mark_of(Str text, WrappedLine line) {
    const char first = text.data[line.end];
    return first == '\r' && line.gap > 1 && text.data[line.end + 1] == '\n' ? '\n' : first;
}

/* Whether these WRAP_MIN bytes or more have no break, and end in a digit. The others need no look:
 * a line too many does no harm. */
static ALWAYS_INLINE bool is_one_line(const ByteTests *tests, const char *start, size_t width,
                                      char mark) {
    return !tests->holds(start, width, mark) && is_base64(start[width - 1]);
}

WrappedLine line_after(Str text, WrappedLine line) {
    const size_t width = line.end - line.start, start = line.end + line.gap;
    const size_t gap = width >= WRAP_MIN ? break_size(text, start + width) : 0;
    return gap && is_one_line(&plain_tests, text.data + start, width, mark_of(text, line))
               ? (WrappedLine){start, start + width, gap}
               : line_at(text, start);
}

static ALWAYS_INLINE WrappedLine pass_regular(const ByteTests *tests, const MaskScan *scan,
                                              WrappedLine line) {
    const size_t width = line.end - line.start, step = width + line.gap;
    const size_t limit = MIN(scan->at, scan->text.len);
    uint64_t gap, next_gap;
    if (width < WRAP_MIN || width > MAX_REGULAR_WIDTH || line.gap > sizeof(gap) ||
        line.end + step + sizeof(gap) >= limit)
        return line;
    const KeyFilter grams = scan->masker->grams;
    const size_t stride = scan->masker->stride;
    const uint64_t gap_bits = htole64(UINT64_MAX >> 8 * (sizeof(gap) - line.gap));
    const char mark = mark_of(scan->text, line), *end = scan->text.data + line.end;
    memcpy(&gap, end, sizeof(gap));
    for (const char *last = scan->text.data + limit - sizeof(gap) - step; end < last; end += step) {
        memcpy(&next_gap, end + step, sizeof(next_gap));
        if ((next_gap ^ gap) & gap_bits || !is_base64(end[step + line.gap]) ||
            !is_one_line(tests, end + line.gap, width, mark) ||
            is_seam_wanted(grams, stride, end, end + line.gap))
            break;
    }
    line.end = (size_t)(end - scan->text.data);
    line.start = line.end - width;
    return line;
}

FOR_AVX2 static WrappedLine pass_regular_avx2(const MaskScan *scan, WrappedLine line) {
    return pass_regular(&avx2_tests, scan, line);
}

WrappedLine lines_pass_regular(const MaskScan *scan, WrappedLine line) {
    return scan->masker->has_avx2 ? pass_regular_avx2(scan, line)
                                  : pass_regular(&plain_tests, scan, line);
}
