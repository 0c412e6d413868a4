/* Questions about many bytes at once, for any processor and for those with AVX2. */
#pragma once

#include "protocol/redact/mask_parts.h"

#include <endian.h>

#define BITS_BYTES 64

typedef struct ByteTests {
    /* Whether 16 bytes are all digits of base64. */
    bool (*is_sample)(const char *at);
    /* A bit for each of BITS_BYTES that is one. The first byte's is lowest. */
    uint64_t (*digit_bits)(const char *at);
    /* Whether `byte` is among 32 bytes or more. */
    bool (*holds)(const char *at, size_t count, char byte);
} ByteTests;

/* For vectors of unsigned bytes. Only signed ones compare in one instruction. */
#define SIGNED(bytes) ((__typeof__((bytes) == 0))(bytes))
#define IN_RANGE(bytes, low, high) (SIGNED((bytes) + (127 - (high))) > 126 - ((high) - (low)))
#define ARE_DIGITS(bytes)                                                                          \
    (IN_RANGE((bytes) | 0x20, 'a', 'z') | IN_RANGE(bytes, '/', '9') | ((bytes) == '+'))

typedef uint8_t Bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t Words16 __attribute__((vector_size(16)));

static inline UNUSED bool is_sample(const char *at) {
    const Words16 digits = (Words16)ARE_DIGITS(*(const Bytes16 *)at);
    return (digits[0] & digits[1]) == UINT64_MAX;
}

/* The top bit of each byte. */
static inline UNUSED uint64_t top_bits(uint64_t word) {
    return (le64toh(word) & 0x8080808080808080) * 0x0002040810204081 >> 56;
}

static inline UNUSED uint64_t digit_bits(const char *at) {
    uint64_t bits = 0;
    for (int i = 0; i < BITS_BYTES; i += 16) {
        const Words16 digits = (Words16)ARE_DIGITS(*(const Bytes16 *)(at + i));
        bits |= (top_bits(digits[0]) | top_bits(digits[1]) << 8) << i;
    }
    return bits;
}

static inline UNUSED bool holds(const char *at, size_t count, char byte) {
    return memchr(at, byte, count);
}

static const UNUSED ByteTests plain_tests = {is_sample, digit_bits, holds};

#ifdef __x86_64__

#include <immintrin.h>

typedef uint8_t Bytes32 __attribute__((vector_size(32), aligned(1), may_alias));

FOR_AVX2 static inline UNUSED bool is_sample_avx2(const char *at) {
    return _mm_movemask_epi8((__m128i)ARE_DIGITS(*(const Bytes16 *)at)) == 0xffff;
}

FOR_AVX2 static inline UNUSED uint64_t digit_bits_avx2(const char *at) {
    const Bytes32 *bytes = (const Bytes32 *)at;
    return (uint32_t)_mm256_movemask_epi8((__m256i)ARE_DIGITS(bytes[0])) |
           (uint64_t)_mm256_movemask_epi8((__m256i)ARE_DIGITS(bytes[1])) << 32;
}

FOR_AVX2 static inline UNUSED __m256i equals_avx2(const char *at, char byte) {
    return (__m256i)(*(const Bytes32 *)at == (uint8_t)byte);
}

FOR_AVX2 static inline UNUSED bool holds_avx2(const char *at, size_t count, char byte) {
    if (count > 96)
        return holds(at, count, byte);
    return _mm256_movemask_epi8(equals_avx2(at, byte) | equals_avx2(at + count / 2 - 16, byte) |
                                equals_avx2(at + count - 32, byte));
}

static const UNUSED ByteTests avx2_tests = {is_sample_avx2, digit_bits_avx2, holds_avx2};

#else

#define avx2_tests plain_tests

#endif
