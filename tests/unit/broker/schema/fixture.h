/* Compiles and checks from text. A single quote in it stands for a double one. */
#pragma once

#include "tests/unit/unit.h"

#include "broker/schema/schema.h"

static inline UNUSED const Json *parse_quoted(JsonDoc *doc, const char *text) {
    Error error;
    doc->copy = xstrdup(text);
    for (char *quote = doc->copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    const Json *root = json_parse(doc, str(doc->copy), &error);
    if (!root)
        fail_msg("%.200s: %s", text, error.text);
    return root;
}

/* "" if the value fits, else the reason; "refused: " and the reason if the schema is unusable. */
static inline UNUSED char *verdict(const char *schema_text, const char *value_text) {
    SCOPED(JsonDoc) source = {0};
    SCOPED(JsonDoc) value = {0};
    Buf why = {0};
    Error error;
    AUTO(Schema) *schema = schema_compile(parse_quoted(&source, schema_text), &error);
    if (!schema)
        return xprintf("refused: %s", error.text);
    bool fits = schema_check(schema, parse_quoted(&value, value_text), &why);
    assert_int_equal(fits, why.len == 0);
    assert_in_range(why.len, 0, SCHEMA_MAX_TEXT_BYTES);
    return buf_take(&why);
}

/* The verdict must hold `expected`; with "" the value must fit. */
static inline UNUSED void expect(const char *schema, const char *value, const char *expected) {
    AUTO_FREE char *why = verdict(schema, value);
    if (*expected ? !strstr(why, expected) : *why)
        fail_msg("%.200s on %.200s: got \"%s\", wanted \"%s\"", schema, value, why, expected);
}

#define EXPECT_ROWS(rows)                                                                          \
    for (size_t row = 0; row < COUNT(rows); row++)                                                 \
    expect((rows)[row][0], (rows)[row][1], (rows)[row][2])

/* `before`, then `count` times `part` with each @ as its number, then `after`. */
static inline UNUSED char *repeat(const char *before, const char *part, size_t count,
                                  const char *after) {
    Buf text = {0};
    Str whole = str(part);
    buf_puts(&text, before);
    for (size_t i = 0; i < count; i++) {
        const char *rest = part;
        for (const char *at; (at = strchr(rest, '@')); rest = at + 1) {
            buf_put(&text, (Str){rest, (size_t)(at - rest)});
            buf_put_number(&text, i);
        }
        buf_put(&text, (Str){rest, whole.len - (size_t)(rest - part)});
    }
    buf_puts(&text, after);
    return buf_take(&text);
}
