/*
 * The parser's ways to pass quickly over the inside of a string, which is most of a large message.
 * They pass only what is valid, and leave every refusal to the parser.
 */
#pragma once

#include "protocol/base/base.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Passes printable ASCII other than quote and backslash. */
static inline UNUSED const char *json_skip_plain(const char *at, const char *end) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i special = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                       _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        /* The comparison is signed, so it catches bytes from 0x80 up as well. */
        int mask =
            _mm_movemask_epi8(_mm_or_si128(special, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
        if (mask)
            return at + __builtin_ctz((unsigned)mask);
    }
#endif
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/*
 * Passes escapes and UTF-8 too. `at` lies between two characters, in a text that runs from `start`
 * to `end` and is valid so far. So does the result: the closing quote, or some earlier place.
 * Sets *escaped if it passed a backslash.
 */
const char *json_skip_mixed(const char *start, const char *at, const char *end, bool *escaped);
