#include "tests/unit/unit.h"

#include "protocol/json/duplicate.h"
#include "protocol/json/skip.h"

static void assert_parses(Str text) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    if (!json_parse(&doc, text, &error))
        fail_msg("%.*s: %s", STR_FORMAT(str_head(text, 200)), error.text);
}

static void assert_refused(Str text, JsonFault fault, size_t at, const char *words) {
    SCOPED(JsonDoc) doc = {0};
    Error error = {"it parsed"};
    if (json_parse(&doc, text, &error) || doc.fault != fault || doc.fault_at != at ||
        !strstr(error.text, words))
        fail_msg("%.*s: fault %d at %zu: %s", STR_FORMAT(str_head(text, 200)), doc.fault,
                 doc.fault_at, error.text);
}

static void put_times(Buf *out, const char *part, size_t count) {
    while (count-- > 0)
        buf_puts(out, part);
}

TEST(nodes_keep_their_bytes) {
    SCOPED(JsonDoc) doc = {0};
    const char *text = " {\"a\" : [ 1.50e0 , \"\\u0041\" ] , \"b\":{ } }\r\n";
    const Json *root = json_parse(&doc, str(text), IGNORE_ERROR);
    assert_ptr_equal(root->data, text + 1);
    assert_int_equal(root->len, strlen(text) - 3);
    assert_int_equal(root->count, 2);
    assert_int_equal(root->span, 7);
    assert_true(str_equal(json_raw(json_get(root, "a")), str("[ 1.50e0 , \"\\u0041\" ]")));
    assert_true(str_equal(json_raw(json_get(root, "b")), str("{ }")));
}

TEST(bad_syntax_is_refused_with_its_place) {
    static const struct {
        const char *text;
        size_t at;
        const char *words;
    } rows[] = {
        {"", 0, "expected a value, but the text ends"},
        {"\xef\xbb\xbf{}", 0, "expected a value"},
        {"{} {}", 3, "more text"},
        {"01", 1, "more text"},
        {"[1,]", 3, "expected a value"},
        {"[1 2]", 3, "',' or ']'"},
        {"[1}", 2, "',' or ']'"},
        {"{\"a\":1,}", 7, "a key in double quotes"},
        {"{\"a\" 1}", 5, "':'"},
        {"{\"a\":1", 6, "',' or '}', but the text ends"},
        {"[-]", 2, "a digit"},
        {"[1.]", 3, "a digit"},
        {"1e+", 3, "a digit"},
        {"+1", 0, "a value"},
        {"NaN", 0, "a value"},
        {"tru", 0, "a value"},
        {"/**/1", 0, "a value"},
        {"\"a", 2, "a closing quote"},
        {"\"a\nb\"", 2, "control character"},
        {"\"\\x41\"", 2, "after a backslash"},
        {"\"\\u00g0\"", 5, "four hexadecimal digits"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        assert_refused(str(rows[i].text), JSON_FAULT_SYNTAX, rows[i].at, rows[i].words);
    assert_refused((Str){"1\0", 2}, JSON_FAULT_SYNTAX, 1, "more text");
    assert_refused((Str){"\"\\\0\"", 4}, JSON_FAULT_SYNTAX, 2, "after a backslash");
}

TEST(no_cut_text_is_read_past_its_end) {
    SCOPED(Buf) whole = {0};
    buf_puts(&whole, "{\"k\":[true,false,null,-1.5e+3,\"");
    put_times(&whole, "\\u00e9字\\\\\\\"😀 plain", 12);
    buf_puts(&whole, "\"]}");
    assert_parses(buf_str(&whole));
    for (size_t length = 0; length < whole.len; length++) {
        SCOPED(JsonDoc) doc = {0};
        AUTO_FREE char *exact = memcpy(xalloc(length), whole.data, length);
        assert_null(json_parse(&doc, (Str){exact, length}, IGNORE_ERROR));
        assert_null(json_parse(&doc, (Str){whole.data, length}, IGNORE_ERROR));
        assert_in_range(doc.fault_at, 0, length);
    }
}

/* `part` in a long string, at this distance from the first byte that is not plain. */
static void put_placed(Buf *text, Str part, size_t offset) {
    buf_resize(text, 0);
    buf_printf(text, "[0,\"é%*s", (int)offset - 2, "");
    buf_put(text, part);
    buf_printf(text, "%*s\"]%*s", 70, "", 70, "");
}

/* The quick way must take a valid part too, or large results would be slow. */
static void assert_judged(Buf *text, Str part, size_t offset, bool valid) {
    SCOPED(JsonDoc) doc = {0};
    put_placed(text, part, offset);
    if ((json_parse(&doc, buf_str(text), IGNORE_ERROR) != NULL) != valid)
        fail_msg("%s", text->data);
#ifdef __SSE2__
    const char *stop =
        json_skip_mixed(text->data, text->data + 4, text->data + text->len, &(bool){0});
    assert_true(!valid || stop == strrchr(text->data, '"'));
#endif
}

static bool is_utf8(Str bytes) {
    uint32_t unused;
    for (size_t size; bytes.len > 0; bytes = (Str){bytes.data + size, bytes.len - size})
        if ((size = utf8_decode(bytes, &unused)) == 0)
            return false;
    return true;
}

TEST(utf8_is_judged_on_both_sides_of_a_block_edge) {
    static const char seconds[] = "a\x80\x8f\x90\x9f\xa0\xbf\xc2\xe1";
    static const char rests[][2] = {"aa", "\x80\x61", "\xbf\x80", "a\x80", "\xc2\x80"};
    SCOPED(Buf) text = {0};
    for (int lead = 0x80; lead <= 0xff; lead++)
        for (const char *second = seconds; *second; second++)
            for (size_t i = 0; i < COUNT(rests); i++) {
                Str part = {(char[]){(char)lead, *second, rests[i][0], rests[i][1]}, 4};
                for (size_t offset = 60; offset <= 64; offset++)
                    assert_judged(&text, part, offset, is_utf8(part));
            }
    assert_refused(str("[\"ab\xc0\x80\"]"), JSON_FAULT_ENCODING, 4, "invalid UTF-8");
}

TEST(escapes_are_judged_on_both_sides_of_a_block_edge) {
    SCOPED(Buf) text = {0};
    for (size_t offset = 56; offset <= 65; offset++) {
        for (int byte = 0; byte <= 0xff; byte++) {
            assert_judged(&text, (Str){(char[]){'\\', (char)byte}, 2}, offset,
                          byte && strchr("\"\\/bfnrt", byte));
            assert_judged(&text, (Str){(char[]){(char)byte}, 1}, offset,
                          byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\');
            for (int digit = 2; digit < 6; digit++) {
                char escape[] = "\\u0aF9";
                escape[digit] = (char)byte;
                assert_judged(&text, (Str){escape, 6}, offset,
                              byte && strchr("0123456789abcdefABCDEF", byte));
            }
        }
        for (size_t run = 1; run < 140; run++) {
            SCOPED(Buf) part = {0};
            put_times(&part, "\\", run);
            buf_putc(&part, '"');
            assert_judged(&text, buf_str(&part), offset, run % 2 == 1);
        }
    }
}

/* `members` is an open object whose last member ends in a comma. */
static void assert_pair(const Buf *members, const char *first, const char *second, bool equal) {
    AUTO_FREE char *text = xprintf("[%s\"%s\":{\"x\":1},\"%s\":2}]", members->data, first, second);
    if (equal)
        assert_refused(str(text), JSON_FAULT_DUPLICATE, strlen(text) - strlen(second) - 6,
                       "duplicate key");
    else
        assert_parses(str(text));
}

static void assert_duplicates_found(const Buf *members) {
    assert_pair(members, "", "", true);
    assert_pair(members, "path", "path", true);
    assert_pair(members, "path", "p\\u0061th", true);
    assert_pair(members, "a longer key\\/\\n", "a longer key/\\u000A", true);
    assert_pair(members, "\\ud83d\\ude00", "😀", true);
    assert_pair(members, "\\ud800", "\\uD800", true);
    assert_pair(members, "x", "X", false);
    assert_pair(members, "a", "a\\u0000", false);
    assert_pair(members, "\\\\n", "\\n", false);
    assert_pair(members, "\\ud800", "\\ud801", false);
}

TEST(keys_are_compared_after_unescaping_in_objects_of_any_size) {
    SCOPED(Buf) members = {0};
    buf_putc(&members, '{');
    for (int count = 0; count <= 1000; count++) {
        if (count < 20 || count == 126 || count == 127 || count == 1000)
            assert_duplicates_found(&members);
        buf_printf(&members, "\"k%d\":0,", count);
    }
}

TEST(keys_that_collide_are_still_told_apart) {
    SCOPED(Buf) members = {0};
    buf_putc(&members, '{');
    for (int number = 0, count = 0; count < 100; number++) {
        AUTO_FREE char *key = xprintf("k%d", number);
        if (json_hash_key(str(key)) % 256 == 0) {
            buf_printf(&members, "\"%s\":0,", key);
            count++;
        }
    }
    assert_duplicates_found(&members);
}

static void put_nested(Buf *text, size_t depth) {
    buf_resize(text, 0);
    put_times(text, "[", depth - 1);
    buf_puts(text, "{\"a\":1}");
    put_times(text, "]", depth - 1);
}

TEST(depth_is_bounded) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    put_nested(&text, JSON_MAX_DEPTH);
    assert_parses(buf_str(&text));
    put_nested(&text, JSON_MAX_DEPTH + 1);
    assert_refused(buf_str(&text), JSON_FAULT_LIMIT, JSON_MAX_DEPTH, "deeper than 128 levels");
    assert_non_null(json_parse_deep(&doc, buf_str(&text), JSON_MAX_DEPTH + 1, IGNORE_ERROR));
    put_nested(&text, 1000000);
    assert_refused(buf_str(&text), JSON_FAULT_LIMIT, JSON_MAX_DEPTH, "deeper than 128 levels");
}

TEST(the_number_of_nodes_is_bounded) {
    SCOPED(Buf) text = {0};
    buf_puts(&text, "[{\"keys\":\"count\"}");
    put_times(&text, ",0,0,0,0", JSON_MAX_NODES / 4 - 1);
    buf_putc(&text, ']');
    assert_parses(buf_str(&text));
    buf_resize(&text, text.len - 1);
    buf_puts(&text, ",0]");
    assert_refused(buf_str(&text), JSON_FAULT_LIMIT, text.len - 2, "more than 4000000 keys");
}

TEST(a_document_can_be_used_again_and_own_its_text) {
    SCOPED(JsonDoc) doc = {0};
    char text[] = "{\"inner\":[1,2]}";
    assert_null(json_parse(&doc, str("[[1,"), IGNORE_ERROR));
    const Json *root = json_parse_copy(&doc, str(text), IGNORE_ERROR);
    memset(text, ' ', strlen(text));
    root = json_parse_copy(&doc, json_raw(json_get(root, "inner")), IGNORE_ERROR);
    assert_true(str_equal(json_raw(root), str("[1,2]")));
    assert_int_equal(root->span, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_keep_their_bytes),
        cmocka_unit_test(bad_syntax_is_refused_with_its_place),
        cmocka_unit_test(no_cut_text_is_read_past_its_end),
        cmocka_unit_test(utf8_is_judged_on_both_sides_of_a_block_edge),
        cmocka_unit_test(escapes_are_judged_on_both_sides_of_a_block_edge),
        cmocka_unit_test(keys_are_compared_after_unescaping_in_objects_of_any_size),
        cmocka_unit_test(keys_that_collide_are_still_told_apart),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(the_number_of_nodes_is_bounded),
        cmocka_unit_test(a_document_can_be_used_again_and_own_its_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
