#include "tests/unit/unit.h"

#include "protocol/base/map.h"

#include <errno.h>

static void assert_str(Str actual, const char *expected) {
    AUTO_FREE char *text = str_dup(actual);
    assert_string_equal(text, expected);
    assert_int_equal(actual.len, strlen(expected));
}

TEST(slices_compare_as_unsigned_bytes) {
    const Str rising[] = {{0}, {"\0", 1}, str("a"), {"a\0", 2}, str("ab"), str("\x80")};
    for (size_t i = 0; i < COUNT(rising); i++)
        for (size_t j = 0; j < COUNT(rising); j++) {
            assert_int_equal(str_compare(rising[i], rising[j]) < 0, i < j);
            assert_int_equal(str_equal(rising[i], rising[j]), i == j);
        }
    assert_true(str_equal(str(NULL), str("")));
}

TEST(cuts_fall_between_characters) {
    static const char *const heads[] = {"", "a", "a", "a", "a", "a😀", "a😀", "a😀é", "a😀é"};
    static const char *const tails[] = {"", "", "é", "é", "é", "é", "😀é", "a😀é", "a😀é"};
    for (size_t max = 0; max < COUNT(heads); max++) {
        assert_str(str_head(str("a😀é"), max), heads[max]);
        assert_str(str_tail(str("a😀é"), max), tails[max]);
    }
    Str binary = str("\x80\x80\x80\x80\x80\x80\x80\x80");
    assert_int_equal(str_head(binary, 6).len, 3);
    assert_int_equal(str_tail(binary, 6).len, 3);
}

TEST(every_code_point_but_a_surrogate_comes_back) {
    for (uint32_t c = 0; c <= 0x110000; c++) {
        char bytes[4];
        uint32_t decoded = c;
        size_t size = utf8_encode(c, bytes);
        bool valid = c < 0xd800 || (c > 0xdfff && c < 0x110000);
        if (utf8_decode((Str){bytes, size}, &decoded) != (valid ? size : 0) || decoded != c ||
            utf8_decode((Str){bytes, size - 1}, &decoded) != 0)
            fail_msg("U+%X", c);
    }
    uint32_t c;
    assert_int_equal(utf8_decode(str("😀!"), &c), 4);
    assert_int_equal(c, 0x1f600);
    LIST_EACH (bad, LIST("\x80", "\xc1\xbf", "\xe0\x9f\xbf", "\xf0\x8f\xbf\xbf", "\xe5\xad!",
                         "\xf8\x88\x80\x80\x80", "\xff"))
        assert_int_equal(utf8_decode(str(bad), &c), 0);
}

TEST(a_buffer_ends_in_a_nul_as_it_grows_and_shrinks) {
    SCOPED(Buf) buf = {0};
    assert_string_equal(buf_text(&buf), "");
    for (size_t i = 1; i <= 1000; i++) {
        buf_putc(&buf, 'x');
        assert_int_equal(strlen(buf.data), i);
    }
    buf_consume(&buf, 999);
    buf_put_number(&buf, 0);
    buf_put_number(&buf, UINT64_MAX);
    buf_printf(&buf, "<%s>", buf.data);
    assert_str(buf_str(&buf), "x018446744073709551615<x018446744073709551615>");

    memset(buf_reserve(&buf, MIB), 'y', MIB);
    buf_resize(&buf, buf.len + MIB);
    AUTO_FREE char *taken = buf_take(&buf);
    AUTO_FREE char *empty = buf_take(&buf);
    assert_int_equal(strlen(taken), 46 + MIB);
    assert_string_equal(empty, "");
}

TEST(nothing_unseen_reaches_a_terminal) {
    static const char *const rows[][2] = {
        {"plain é 字 😀", "plain é 字 😀"},
        {"a\nb\r\t", "a\\nb\\r\\t"},
        {"\x1b[2J\x7f\xc2\x9b", "\\u{1b}[2J\\u{7f}\\u{9b}"},
        {"\xe2\x80\xae\xe2\x80\xac\xe2\x80\x8b", "\\u{202e}\\u{202c}\\u{200b}"},
        {"\U000e0041\U0001d173\u17b4", "\\u{e0041}\\u{1d173}\\u{17b4}"},
        {"\xff\x9b\xe5\xad", "\\xff\\x9b\\xe5\\xad"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        SCOPED(Buf) out = {0};
        buf_put_visible(&out, str(rows[i][0]));
        assert_string_equal(out.data, rows[i][1]);
    }
}

TEST(lists_match_whole_names) {
    SCOPED(Strings) strings = {0};
    assert_int_equal(list_count(strings_list(&strings)), 0);
    strings_add_all(&strings, LIST("PATHS=a", "PATH=b=c", "EMPTY=", "BARE"));
    List list = strings_list(&strings);
    assert_int_equal(list_count(list), 4);
    assert_string_equal(list_value(list, "PATH"), "b=c");
    assert_string_equal(list_value(list, "EMPTY"), "");
    assert_null(list_value(list, "BARE"));
    assert_true(list_has(list, "BARE"));
    assert_false(list_has(list, "PATH"));
}

TEST(a_folder_holds_no_sibling_with_a_longer_name) {
    assert_true(path_within("/srv/app", "/srv/app"));
    assert_true(path_within("/srv/app/a", "/srv/app"));
    assert_true(path_within("/srv", "/"));
    assert_true(path_within("/", "/"));
    assert_false(path_within("/srv/app2", "/srv/app"));
    assert_false(path_within("/srv", "/srv/app"));
}

static void put_value(Str key UNUSED, void *value, void *out) {
    buf_puts(out, value);
}

TEST(a_map_copies_its_keys_and_visits_them_in_order) {
    SCOPED(Map) map = {0};
    SCOPED(Buf) visited = {0};
    char key[] = "b";
    assert_null(map_put(&map, str(key), "old"));
    key[0] = 'c';
    assert_null(map_put(&map, str(key), "gone"));
    assert_null(map_put(&map, (Str){"b\0", 2}, "3"));
    assert_null(map_put(&map, (Str){0}, "1"));
    assert_string_equal(map_put(&map, str("b"), "2"), "old");
    assert_string_equal(map_remove(&map, str("c")), "gone");
    assert_null(map_get(&map, str("c")));
    assert_int_equal(map.count, 3);
    map_each(&map, put_value, &visited);
    assert_string_equal(visited.data, "123");
}

TEST(a_map_keeps_its_keys_while_it_grows_and_shrinks) {
    SCOPED(Map) map = {0};
    char values[3000];
    for (size_t i = 0; i < COUNT(values); i++)
        assert_null(map_put(&map, (Str){(const char *)&i, sizeof(i)}, &values[i]));
    for (size_t i = 0; i < COUNT(values); i++) {
        const Str key = {(const char *)&i, sizeof(i)};
        assert_ptr_equal(map_remove(&map, key), &values[i]);
        assert_null(map_get(&map, key));
        assert_int_equal(map.count, COUNT(values) - i - 1);
    }
}

TEST(errors_gain_context_and_stay_within_their_size) {
    Error error;
    errno = ENOENT;
    assert_false(error_errno(&error, "cannot open %s", "a"));
    assert_int_equal(errno, ENOENT);
    assert_false(error_prefix(&error, "server %d", 1));
    assert_string_equal(error.text, "server 1: cannot open a: No such file or directory");
    for (int width = 1010; width < 1030; width++) {
        error_errno(&error, "%*s", width, "x");
        assert_in_range(strlen(error.text), 1020, sizeof(error.text) - 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_compare_as_unsigned_bytes),
        cmocka_unit_test(cuts_fall_between_characters),
        cmocka_unit_test(every_code_point_but_a_surrogate_comes_back),
        cmocka_unit_test(a_buffer_ends_in_a_nul_as_it_grows_and_shrinks),
        cmocka_unit_test(nothing_unseen_reaches_a_terminal),
        cmocka_unit_test(lists_match_whole_names),
        cmocka_unit_test(a_folder_holds_no_sibling_with_a_longer_name),
        cmocka_unit_test(a_map_copies_its_keys_and_visits_them_in_order),
        cmocka_unit_test(a_map_keeps_its_keys_while_it_grows_and_shrinks),
        cmocka_unit_test(errors_gain_context_and_stay_within_their_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
