#include "broker/schema/measure.h"

#include "broker/schema/schema.h"

/* Collisions can be made on purpose. They cost steps of the check, and never change its answer. */
static uint64_t mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static uint64_t mix_bytes(uint64_t hash, Str bytes) {
    for (size_t i = 0; i < bytes.len; i++)
        hash = mix(hash, (unsigned char)bytes.data[i]);
    return hash;
}

uint64_t measure_hash(const Json *value, Buf *scratch) {
    uint64_t hash = mix(1, value->type * 2 + 256);
    switch ((JsonType)value->type) {
    case JSON_STRING:
        return mix_bytes(hash, json_string(value, scratch));
    case JSON_NUMBER: {
        JsonDecimal decimal = json_decimal(value);
        hash = mix(mix(hash, (uint64_t)decimal.sign), (uint64_t)decimal.exponent);
        return mix_bytes(mix_bytes(hash, decimal.whole), decimal.fraction);
    }
    case JSON_ARRAY:
        JSON_EACH (item, value)
            hash = mix(hash * 3, measure_hash(item, scratch));
        return hash;
    case JSON_OBJECT:
        JSON_EACH_MEMBER (key, member, value)
            hash += mix(measure_hash(key, scratch) * 3, measure_hash(member, scratch));
        return hash;
    default:
        return mix(hash, (uint64_t)value->data[0]);
    }
}

static int hashed_compare(const void *left, const void *right) {
    const Hashed *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

void measure_hash_items(const Json *array, Hashed *out, Buf *scratch) {
    size_t count = 0;
    JSON_EACH (item, array)
        out[count++] = (Hashed){measure_hash(item, scratch), item};
    qsort(out, count, sizeof(*out), hashed_compare);
}

size_t measure_length(const Json *string, Buf *scratch) {
    Str text = json_string(string, scratch);
    size_t length = 0;
    for (size_t i = 0; i < text.len; i++)
        length += (text.data[i] & 0xc0) != 0x80;
    return length;
}

static uint64_t append_digits(uint64_t number, Str digits, uint64_t modulus) {
    for (size_t i = 0; i < digits.len; i++)
        number = (number * 10 + (uint64_t)(digits.data[i] - '0')) % modulus;
    return number;
}

static uint64_t digits_modulo(const JsonDecimal *decimal, uint64_t modulus) {
    return append_digits(append_digits(0, decimal->whole, modulus), decimal->fraction, modulus);
}

static int64_t last_digit_exponent(const JsonDecimal *decimal) {
    return decimal->exponent - (int64_t)(decimal->whole.len + decimal->fraction.len);
}

bool measure_divisor(const Json *number, Divisor *divisor) {
    JsonDecimal decimal = json_decimal(number);
    if (decimal.sign <= 0 || decimal.whole.len + decimal.fraction.len > SCHEMA_MAX_DIVISOR_DIGITS)
        return false;
    *divisor = (Divisor){digits_modulo(&decimal, UINT64_MAX), last_digit_exponent(&decimal)};
    return true;
}

bool measure_is_multiple(const Json *number, Divisor divisor) {
    JsonDecimal decimal = json_decimal(number);
    int64_t zeros = last_digit_exponent(&decimal) - divisor.exponent;
    /* The digits end in no zero, so they cannot make up for a smaller exponent. */
    if (decimal.sign == 0 || zeros < 0)
        return decimal.sign == 0;
    /* Zeros bring only factors of 2 and 5, and a divisor has fewer than 64 of either. */
    uint64_t rest = digits_modulo(&decimal, divisor.digits);
    for (int64_t i = 0; rest != 0 && i < MIN(zeros, 64); i++)
        rest = rest * 10 % divisor.digits;
    return rest == 0;
}
