/* Judges 64 bytes at a time. A mask has one bit for each byte, and the first byte's is lowest. */
#include "protocol/json/skip.h"

#ifdef __SSE2__

#define BLOCK 64
#define LOOK_BEHIND 3 /* to the start of a character */
#define LOOK_AHEAD 4  /* to the end of a \u escape */
#define EVEN_BITS ((uint64_t)0x5555555555555555)

typedef signed char Bytes __attribute__((vector_size(16)));

static inline Bytes load(const char *at) {
    Bytes bytes;
    memcpy(&bytes, at, sizeof(bytes));
    return bytes;
}

/* `test` sets the top bit for each byte that it picks out of the 16 at its argument. */
static inline uint64_t mask_of(Bytes (*test)(const char *), const char *block) {
    uint64_t mask = 0;
#pragma GCC unroll 4
    for (int i = 0; i < BLOCK; i += 16)
        mask |= (uint64_t)(unsigned)_mm_movemask_epi8((__m128i)test(block + i)) << i;
    return mask;
}

static inline Bytes is_quote(const char *at) {
    return load(at) == '"';
}

static inline Bytes is_backslash(const char *at) {
    return load(at) == '\\';
}

static inline Bytes is_control(const char *at) {
    return (load(at) & ~0x1f) == 0;
}

static inline Bytes is_common_escape(const char *at) {
    return (load(at) == 'n') | (load(at) == 't') | (load(at) == 'r');
}

static inline Bytes is_u(const char *at) {
    return load(at) == 'u';
}

static inline Bytes is_hex(const char *at) {
    Bytes byte = load(at), lower = byte | 0x20;
    return ((byte >= '0') & (byte <= '9')) | ((lower >= 'a') & (lower <= 'f'));
}

/* For a `min` above 0x80: subtraction leaves the top bit only there. */
static inline Bytes at_least(Bytes bytes, int min) {
    return (Bytes)_mm_subs_epu8((__m128i)bytes, _mm_set1_epi8((char)(min - 0x80)));
}

#define SIGNED(byte) ((signed char)(byte))

/* Bytes that cannot follow the three before them. Signed, 0x80 is the least byte and 0xff is -1. */
static inline Bytes is_bad_utf8(const char *at) {
    Bytes byte = load(at), before = load(at - 1);
    Bytes must_continue =
        at_least(before, 0xc0) | at_least(load(at - 2), 0xe0) | at_least(load(at - 3), 0xf0);
    Bytes below_a0 = byte < SIGNED(0xa0), below_90 = byte < SIGNED(0x90);
    Bytes overlong = ((byte | 1) == SIGNED(0xc1)) | ((before == SIGNED(0xe0)) & below_a0) |
                     ((before == SIGNED(0xf0)) & below_90);
    Bytes surrogate = (before == SIGNED(0xed)) & ~below_a0;
    Bytes too_large = at_least(byte, 0xf5) | ((before == SIGNED(0xf4)) & ~below_90);
    return (must_continue ^ (byte < SIGNED(0xc0))) | overlong | surrogate | too_large;
}

/* The backslashes that start an escape: every second one of a run. Adding its first bit clears a
 * run, which tells those that start at an even place from those that start at an odd one. */
static uint64_t escape_starts(uint64_t backslashes) {
    uint64_t firsts = backslashes & ~(backslashes << 1);
    uint64_t even_runs = backslashes & ~(backslashes + (firsts & EVEN_BITS));
    return backslashes & ~(even_runs ^ EVEN_BITS);
}

/* Of the `letters` that follow a backslash, those that make no escape. */
static uint64_t bad_escapes(const char *block, uint64_t letters) {
    if (letters)
        letters &= ~mask_of(is_common_escape, block);
    if (!letters)
        return 0;
    /* Bit i of `first` says that byte i + 1 is a digit, and so on for the other three. */
    uint64_t first = mask_of(is_hex, block + 1);
    uint64_t fourth =
        (uint64_t)_mm_movemask_epi8((__m128i)is_hex(block + LOOK_AHEAD + 48)) << 48 | first >> 3;
    uint64_t four_follow = first & (first >> 1 | fourth << 2) & (first >> 2 | fourth << 1) & fourth;
    letters &= ~(mask_of(is_u, block) & four_follow);
    for (uint64_t left = letters; left; left &= left - 1) {
        char letter = block[__builtin_ctzll(left)];
        if (letter == '/' || letter == 'b' || letter == 'f')
            letters ^= left & -left;
    }
    return letters;
}

/* Steps back over a character that is not complete at `at`. */
static const char *character_start(const char *at) {
    const unsigned char *byte = (const unsigned char *)at;
    return at - (byte[-1] >= 0xc0 ? 1 : byte[-2] >= 0xe0 ? 2 : byte[-3] >= 0xf0 ? 3 : 0);
}

const char *json_skip_mixed(const char *start, const char *at, const char *end, bool *escaped) {
    if (at - start < LOOK_BEHIND)
        return at;
    uint64_t in_escape = 0; /* 1 if the block before ended in the backslash of one */
    for (; end - at >= BLOCK + LOOK_AHEAD; at += BLOCK) {
        uint64_t quotes = mask_of(is_quote, at), backslashes = mask_of(is_backslash, at);
        uint64_t starts = escape_starts(backslashes & ~in_escape);
        uint64_t letters = starts << 1 | in_escape, closing = quotes & ~letters;
        uint64_t inside = closing ^ (closing - 1); /* up to the first closing quote, or all */

        uint64_t bad =
            mask_of(is_control, at) | bad_escapes(at, letters & inside & ~quotes & ~backslashes);
        if (mask_of(load, at) || (at[-1] & 0x80))
            bad |= mask_of(is_bad_utf8, at);
        if (bad & inside)
            break;
        *escaped |= (starts & inside) != 0;
        if (closing)
            return at + __builtin_ctzll(closing);
        in_escape = starts >> (BLOCK - 1);
    }
    return in_escape ? at - 1 : character_start(at);
}

#else

const char *json_skip_mixed(const char *start UNUSED, const char *at, const char *end UNUSED,
                            bool *escaped UNUSED) {
    return at;
}

#endif
