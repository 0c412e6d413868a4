/* Reading and comparing the values of an index. The parser has checked their syntax. */
#include "protocol/json/json.h"

/* Far past any number that two programs would agree on, and far from overflow. */
#define MAX_EXPONENT ((int64_t)1 << 56)

const char *json_type_name(JsonType type) {
    static const char *const names[] = {"null", "boolean", "number", "string", "array", "object"};
    return names[type];
}

bool json_is_true(const Json *node) {
    return json_is(node, JSON_BOOL) && node->data[0] == 't';
}

bool json_is_false(const Json *node) {
    return json_is(node, JSON_BOOL) && node->data[0] == 'f';
}

static Str between_quotes(const Json *string) {
    return (Str){string->data + 1, string->len - 2};
}

static uint32_t read_hex4(const char *at) {
    uint32_t value = 0;
    for (int i = 0; i < 4; i++)
        value = value << 4 | (uint32_t)(at[i] <= '9' ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    return value;
}

/* Decodes the escape whose backslash is at *cursor, and moves past it. */
static size_t unescape_one(const char **cursor, char out[4]) {
    static const char bytes[128] = {['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r',
                                    ['t'] = '\t', ['"'] = '"',  ['/'] = '/',  ['\\'] = '\\'};
    const char *at = *cursor;
    if (at[1] != 'u') {
        out[0] = bytes[at[1] & 0x7f];
        *cursor += 2;
        return 1;
    }
    uint32_t unit = read_hex4(at + 2);
    *cursor += 6;
    /* The closing quote stops this look-ahead. */
    if (unit >= 0xd800 && unit < 0xdc00 && at[6] == '\\' && at[7] == 'u') {
        uint32_t low = read_hex4(at + 8);
        if (low >= 0xdc00 && low < 0xe000) {
            unit = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
            *cursor += 6;
        }
    }
    return utf8_encode(unit, out);
}

Str json_string_start(const Json *node, size_t min, Buf *scratch) {
    if (!json_is(node, JSON_STRING))
        return str("");
    Str raw = between_quotes(node);
    if (!node->escaped)
        return raw;
    buf_resize(scratch, 0);
    char *out = buf_reserve(scratch, MIN(raw.len, min) + 4), *enough = out + MIN(raw.len, min);
    for (const char *at = raw.data, *end = raw.data + raw.len; at < end && out < enough;) {
        size_t span = (size_t)MIN(end - at, enough - out);
        const char *escape = memchr(at, '\\', span);
        span = escape ? (size_t)(escape - at) : span;
        out = mempcpy(out, at, span);
        at += span;
        if (escape)
            out += unescape_one(&at, out);
    }
    buf_resize(scratch, (size_t)(out - scratch->data));
    return buf_str(scratch);
}

Str json_string(const Json *node, Buf *scratch) {
    return json_string_start(node, SIZE_MAX, scratch);
}

char *json_cstring(const Json *node) {
    SCOPED(Buf) scratch = {0};
    if (!json_is(node, JSON_STRING))
        return NULL;
    Str text = json_string(node, &scratch);
    uint32_t c = 0;
    for (size_t at = 0, size; node->escaped && at < text.len; at += size) {
        size = utf8_decode((Str){text.data + at, text.len - at}, &c);
        if (size == 0 || c == 0)
            return NULL;
    }
    return str_dup(text);
}

/* Yields a string's bytes one by one, so that a comparison costs only the common start. */
typedef struct StringReader {
    const char *at, *end;
    bool escapes;
    char pending[4];
    size_t next, count;
} StringReader;

static StringReader reader_new(Str bytes, bool escapes) {
    return (StringReader){.at = bytes.data, .end = bytes.data + bytes.len, .escapes = escapes};
}

static int reader_next(StringReader *reader) {
    if (reader->next == reader->count) {
        if (reader->at == reader->end)
            return -1;
        if (!reader->escapes || *reader->at != '\\')
            return (unsigned char)*reader->at++;
        reader->count = unescape_one(&reader->at, reader->pending);
        reader->next = 0;
    }
    return (unsigned char)reader->pending[reader->next++];
}

static int reader_compare(StringReader a, StringReader b) {
    for (;;) {
        int left = reader_next(&a), right = reader_next(&b);
        if (left != right || left < 0)
            return left - right;
    }
}

int json_string_compare(const Json *a, const Json *b) {
    if (!a->escaped && !b->escaped)
        return str_compare(between_quotes(a), between_quotes(b));
    return reader_compare(reader_new(between_quotes(a), true), reader_new(between_quotes(b), true));
}

__attribute__((noinline)) static bool escaped_string_equals(const Json *string, Str text) {
    return text.len > 0 &&
           reader_compare(reader_new(between_quotes(string), true), reader_new(text, false)) == 0;
}

static inline bool string_equals(const Json *string, Str text) {
    if (string->escaped)
        return escaped_string_equals(string, text);
    return string->len == text.len + 2 &&
           (text.len == 0 || (string->data[1] == text.data[0] &&
                              memcmp(string->data + 1, text.data, text.len) == 0));
}

bool json_string_is_str(const Json *node, Str text) {
    return json_is(node, JSON_STRING) && string_equals(node, text);
}

bool json_string_in(const Json *node, List texts) {
    LIST_EACH (text, texts)
        if (json_string_is(node, text))
            return true;
    return false;
}

const Json *json_get_str(const Json *object, Str key) {
    JSON_EACH_MEMBER (name, value, object)
        if (string_equals(name, key))
            return value;
    return NULL;
}

static int key_compare(const void *a, const void *b) {
    return json_string_compare(*(const Json *const *)a, *(const Json *const *)b);
}

const Json **json_sorted_keys(const Json *object) {
    const Json **keys = xrealloc(NULL, object->count, sizeof(*keys));
    size_t count = 0;
    JSON_EACH_MEMBER (key, value, object)
        keys[count++] = key;
    qsort(keys, count, sizeof(*keys), key_compare);
    return keys;
}

/* With 15 digits or fewer, they and the power of ten are exact, so one division rounds rightly. */
static bool read_short_number(Str text, double *value) {
    uint64_t digits = 0, power = 1;
    bool in_fraction = false;
    if (text.len > 15)
        return false;
    for (const char *at = text.data; at < text.data + text.len; at++) {
        if (*at == '.') {
            in_fraction = true;
        } else if (*at >= '0' && *at <= '9') {
            digits = digits * 10 + (uint64_t)(*at - '0');
            power *= in_fraction ? 10 : 1;
        } else {
            return false;
        }
    }
    *value = (double)digits / (double)power;
    return true;
}

double json_double(const Json *node, double otherwise) {
    if (!json_is(node, JSON_NUMBER))
        return otherwise;
    double value;
    if (read_short_number(json_raw(node), &value))
        return value;
    AUTO_FREE char *text = str_dup(json_raw(node));
    return strtod(text, NULL);
}

static Str take_digits(const char **at, const char *end) {
    const char *from = *at;
    while (*at < end && **at >= '0' && **at <= '9')
        ++*at;
    return (Str){from, (size_t)(*at - from)};
}

static size_t trim_leading_zeros(Str *digits) {
    size_t trimmed = 0;
    for (; digits->len && digits->data[0] == '0'; digits->len--, trimmed++)
        digits->data++;
    return trimmed;
}

static void trim_trailing_zeros(Str *digits) {
    while (digits->len && digits->data[digits->len - 1] == '0')
        digits->len--;
}

JsonDecimal json_decimal(const Json *number) {
    const char *at = number->data, *end = at + number->len;
    JsonDecimal decimal = {.sign = *at == '-' ? -1 : 1};
    at += *at == '-';
    decimal.whole = take_digits(&at, end);
    at += at < end && *at == '.';
    decimal.fraction = take_digits(&at, end);
    if (at < end) {
        bool negative = *++at == '-';
        for (at += *at == '-' || *at == '+'; at < end; at++)
            decimal.exponent = MIN(decimal.exponent * 10 + (*at - '0'), MAX_EXPONENT);
        decimal.exponent *= negative ? -1 : 1;
    }

    trim_leading_zeros(&decimal.whole);
    decimal.exponent += (int64_t)decimal.whole.len;
    if (decimal.whole.len == 0)
        decimal.exponent -= (int64_t)trim_leading_zeros(&decimal.fraction);
    trim_trailing_zeros(&decimal.fraction);
    if (decimal.fraction.len == 0)
        trim_trailing_zeros(&decimal.whole);
    return decimal.whole.len + decimal.fraction.len ? decimal : (JsonDecimal){0};
}

bool json_is_integer(const Json *node) {
    if (!json_is(node, JSON_NUMBER))
        return false;
    JsonDecimal decimal = json_decimal(node);
    return decimal.exponent >= (int64_t)(decimal.whole.len + decimal.fraction.len);
}

static int digit_at(const JsonDecimal *decimal, size_t index) {
    if (index < decimal->whole.len)
        return decimal->whole.data[index];
    index -= decimal->whole.len;
    return index < decimal->fraction.len ? decimal->fraction.data[index] : 0;
}

int json_number_compare(const Json *a, const Json *b) {
    JsonDecimal left = json_decimal(a), right = json_decimal(b);
    if (left.sign != right.sign)
        return left.sign < right.sign ? -1 : 1;
    if (left.exponent != right.exponent)
        return left.exponent < right.exponent ? -left.sign : left.sign;
    for (size_t i = 0;; i++) {
        int x = digit_at(&left, i), y = digit_at(&right, i);
        if (x != y)
            return x < y ? -left.sign : left.sign;
        if (x == 0)
            return 0;
    }
}

static bool objects_equal(const Json *a, const Json *b) {
    AUTO_FREE const Json **left = json_sorted_keys(a);
    AUTO_FREE const Json **right = json_sorted_keys(b);
    for (size_t i = 0; i < a->count; i++)
        if (json_string_compare(left[i], right[i]) != 0 || !json_equal(left[i] + 1, right[i] + 1))
            return false;
    return true;
}

bool json_equal(const Json *a, const Json *b) {
    if (!a || !b || a->type != b->type || a->span != b->span || a->count != b->count)
        return false;
    switch ((JsonType)a->type) {
    case JSON_NUMBER:
        return json_number_compare(a, b) == 0;
    case JSON_STRING:
        return json_string_compare(a, b) == 0;
    case JSON_OBJECT:
        return objects_equal(a, b);
    case JSON_ARRAY:
        for (const Json *x = a + 1, *y = b + 1; x < a + a->span; x += x->span, y += y->span)
            if (!json_equal(x, y))
                return false;
        return true;
    default:
        return a->data[0] == b->data[0];
    }
}
