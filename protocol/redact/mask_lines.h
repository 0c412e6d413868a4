/* The lines of wrapped base64, and the breaks between them. */
#pragma once

#include "protocol/redact/mask_parts.h"

#include <endian.h>

/* A line of base64, and the size of the break after it, plain or escaped, with the next line's
 * indent. The last line has no break. */
typedef struct WrappedLine {
    size_t start, end, gap;
} WrappedLine;

/* Every line of WRAP_MIN digits holds a whole sample. */
#define SAMPLE_BYTES 16
#define SAMPLE_STEP (WRAP_MIN - SAMPLE_BYTES + 1)
#define SAMPLED_BYTES ((size_t)64 * SAMPLE_STEP)

/* Takes 64 samples from `at` on, or as many as fit, and at least one does. The bit of a line's last
 * sample is set if a break that has `mark` may follow that line. */
uint64_t lines_sample(const MaskScan *scan, size_t at, char mark);
/* The line that has a digit at `at`, but for what lies more than `reach` bytes before that. */
WrappedLine line_around(Str text, size_t at, size_t reach);
WrappedLine line_after(Str text, WrappedLine line);
/* Passes, as far as the scan has come, the lines that are just like `line` and follow a seam that
 * is not wanted. Nearly all are such. */
WrappedLine lines_pass_regular(const MaskScan *scan, WrappedLine line);

/* Two grams tell whether a break splits the end of a form. The first has all but one of its bytes
 * before the break, and the second lies a stride further. `before` and `after` are the break's two
 * sides. */
static ALWAYS_INLINE UNUSED bool is_seam_wanted(KeyFilter grams, size_t stride, const char *before,
                                                const char *after) {
    uint32_t gram;
    memcpy(&gram, before - GRAM_BYTES, sizeof(gram));
    gram = htole32(le32toh(gram) >> 8 | (uint32_t)(uint8_t)*after << 24);
    return filter_may_hold(grams, gram_key((const char *)&gram)) ||
           filter_may_hold(grams, gram_key(after + stride - (GRAM_BYTES - 1)));
}
