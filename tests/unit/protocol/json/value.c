/* Reading values, and writing JSON around them. */
#include "tests/unit/unit.h"

#include "protocol/json/splice.h"

static const Json *parse(JsonDoc *doc, const char *text) {
    Error error;
    const Json *root = json_parse(doc, str(text), &error);
    if (!root)
        fail_msg("%s: %s", text, error.text);
    return root;
}

static void assert_form(void (*put)(Buf *, const Json *), const char *text, const char *expected) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) out = {0};
    put(&out, parse(&doc, text));
    assert_string_equal(buf_text(&out), expected);
}

TEST(look_ups_can_be_chained) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) scratch = {0};
    const Json *root =
        parse(&doc, "{\"a\":{\"c\":1},\"\\u0062\":[true],\"c\\u0000\":2,\"\":\"x\"}");
    assert_true(json_double(json_get(json_get(root, "a"), "c"), 0) == 1);
    assert_true(json_is_true(json_first(json_get(root, "b"), JSON_ARRAY)));
    assert_true(json_string_is(json_get(root, ""), "x"));
    assert_non_null(json_get_str(root, (Str){"c\0", 2}));

    const Json *missing = json_get(root, "c");
    assert_null(missing);
    assert_null(json_get(missing, "a"));
    assert_null(json_get(json_get(root, "b"), "a"));
    assert_null(json_cstring(missing));
    assert_false(json_is_false(missing) || json_is_integer(missing) || json_string_is(missing, ""));
    assert_true(json_double(root, 7) == 7);
    assert_int_equal(json_string(root, &scratch).len + json_raw(missing).len, 0);
}

TEST(a_string_that_c_would_misread_is_no_c_string) {
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *good = json_cstring(parse(&doc, "\"\\ud83d\\ude00\\b\\/\\u00e9\\\\u0000\""));
    assert_string_equal(good, "😀\b/é\\u0000");
    LIST_EACH (text, LIST("\"a\\u0000b\"", "\"\\ud83d\"", "\"\\ude00\\ud83d\"", "\"\\ud83d\\n\""))
        assert_null(json_cstring(parse(&doc, text)));
    assert_false(json_string_is(parse(&doc, "\"a\\u0000b\""), "a"));
}

TEST(numbers_are_compared_exactly) {
    /* Rising, with equals in one array. */
    SCOPED(JsonDoc) doc = {0};
    const Json *ranks = parse(&doc, "[[-1e400],[-10,-1E1],[-9.99],[-1e-400],[0,-0,0.0e9],[1e-400],"
                                    "[0.05,5e-2,0.500e-1],[1,1.0,10e-1],[1.0000000000000000001],"
                                    "[100,1e+2],[100.5],[9007199254740992],[9007199254740993],"
                                    "[1e400],[1e99999999999999999999]]");
    JSON_EACH (left, ranks)
        JSON_EACH (right, ranks)
            JSON_EACH (a, left)
                JSON_EACH (b, right)
                    assert_int_equal(json_number_compare(a, b), (left > right) - (left < right));

    JSON_EACH (number, parse(&doc, "[0,-0.0,1.0,1e2,1.5e1,120e-1,1e400]"))
        assert_true(json_is_integer(number));
    JSON_EACH (number, parse(&doc, "[0.5,1e-1,1.25e1,9007199254740992.5,1e-400,\"1\"]"))
        assert_false(json_is_integer(number));
}

TEST(a_number_gives_the_double_that_strtod_gives) {
    unsigned seed = 20261231;
    for (int round = 0; round < 20000; round++) {
        SCOPED(Buf) text = {0};
        SCOPED(JsonDoc) doc = {0};
        buf_printf(&text, "%s%d", round % 9 ? "" : "-", rand_r(&seed) >> rand_r(&seed) % 31);
        for (int place = 0, places = rand_r(&seed) % 16; place < places; place++)
            buf_printf(&text, "%s%d", place || round % 5 == 0 ? "" : ".", rand_r(&seed) % 10);
        const Json *number = json_parse(&doc, buf_str(&text), IGNORE_ERROR);
        if (number && json_double(number, -1) != strtod(text.data, NULL))
            fail_msg("%s", text.data);
    }
}

TEST(values_are_equal_whatever_their_spelling) {
    SCOPED(JsonDoc) doc = {0};
    JSON_EACH (pair, parse(&doc, "[[{\"a\":1,\"b\":[\"é\"]},{\"\\u0062\":[\"\\u00e9\"],\"a\":1.0}],"
                                 "[null,null],[[],[ ]]]"))
        assert_true(json_equal(pair + 1, json_after(pair, pair + 1)));
    JSON_EACH (pair, parse(&doc, "[[true,false],[0,false],[1,\"1\"],[[1,2],[2,1]],[[],{}],"
                                 "[{\"a\":1},{\"b\":1}],[[[1],2],[1,[2]]],[null]]"))
        assert_false(json_equal(pair + 1, json_after(pair, pair + 1)));
}

TEST(any_bytes_become_a_valid_string) {
    SCOPED(Buf) out = {0};
    json_put_string(&out, (Str){"\"\\\n\0\x1b é\xff\xed\xa0\x80\xe5", 13});
    assert_string_equal(out.data, "\"\\\"\\\\\\n\\u0000\\u001b é\ufffd\ufffd\ufffd\ufffd\ufffd\"");

    for (int byte = 0; byte < 0x80; byte++) {
        SCOPED(JsonDoc) doc = {0};
        SCOPED(Buf) scratch = {0};
        Str text = {(char[]){(char)byte, '"', (char)byte}, 3};
        buf_resize(&out, 0);
        json_put_string(&out, text);
        assert_true(str_equal(json_string(parse(&doc, out.data), &scratch), text));
    }

    AUTO(cJSON) *tree = cJSON_CreateString("a\xff é");
    buf_resize(&out, 0);
    json_put_tree(&out, tree);
    assert_string_equal(out.data, "\"a\ufffd é\"");
}

TEST(spliced_members_keep_their_bytes) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) out = {0};
    const Json *foreign = parse(&doc, "{\"\\u0069d\":1, \"n\\/\":[ 1.0E2 ],\"idle\":\"\\u0041\"}");
    buf_putc(&out, '{');
    json_add_text(&out, "absent", NULL);
    json_add_raw(&out, "absent", (Str){0});
    json_add_members(&out, NULL, NULL);
    json_add_members(&out, foreign, LIST("id"));
    json_add_number(&out, "id", UINT64_MAX);
    json_add_text(&out, "text", "{");
    json_add_bool(&out, "flag", false);
    json_add_list(&out, "list", LIST("[", ""));
    json_add_list(&out, "none", NULL);
    buf_putc(&out, '}');
    assert_string_equal(out.data,
                        "{\"n\\/\":[ 1.0E2 ],\"idle\":\"\\u0041\",\"id\":18446744073709551615,"
                        "\"text\":\"{\",\"flag\":false,\"list\":[\"[\",\"\"],\"none\":[]}");
}

TEST(the_canonical_form_has_one_spelling_for_each_value) {
    assert_form(json_put_canonical, "{ \"b\":[1.0, {}], \"\\u0061\":\"\\/\\u00E9\\u000a\\b\"}",
                "{\"a\":\"/é\\n\\u0008\",\"b\":[1.0,{}]}");
    assert_form(json_put_canonical, "[\"\\u0041\\u0000\",\"\\uD83D\\uDE00\",\"\\uDE00é\\uD83D\"]",
                "[\"A\\u0000\",\"😀\",\"\\ude00é\\ud83d\"]");
}

static void put_pretty(Buf *out, const Json *value) {
    json_put_pretty(out, value, 0);
}

TEST(layout_changes_only_space) {
    const char *text = "{\n\"b\" : [ 1E2 , [ ] ],\r\n\"\\u0061\":\" \xe2\x80\x8b\"}";
    assert_form(json_put_compact, text, "{\"b\":[1E2,[]],\"\\u0061\":\" \xe2\x80\x8b\"}");
    assert_form(put_pretty, text,
                "{\n  \"b\": [\n    1E2,\n    []\n  ],\n  \"\\u0061\": \" \\u{200b}\"\n}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(look_ups_can_be_chained),
        cmocka_unit_test(a_string_that_c_would_misread_is_no_c_string),
        cmocka_unit_test(numbers_are_compared_exactly),
        cmocka_unit_test(a_number_gives_the_double_that_strtod_gives),
        cmocka_unit_test(values_are_equal_whatever_their_spelling),
        cmocka_unit_test(any_bytes_become_a_valid_string),
        cmocka_unit_test(spliced_members_keep_their_bytes),
        cmocka_unit_test(the_canonical_form_has_one_spelling_for_each_value),
        cmocka_unit_test(layout_changes_only_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
