#include "protocol/base/uri.h"

#include "tests/unit/unit.h"

static void assert_part(Str part, const char *expected) {
    if (!expected) {
        assert_null(part.data);
        return;
    }
    assert_non_null(part.data);
    AUTO_FREE char *text = str_dup(part);
    assert_string_equal(text, expected);
}

TEST(an_absent_part_differs_from_an_empty_one) {
    static const struct {
        const char *text, *scheme, *login, *host_port, *path, *query, *fragment;
    } cases[] = {
        {"https://u:p@h:1/a/b?q=1#f", "https", "u:p", "h:1", "/a/b", "q=1", "f"},
        {"http://a@b@[::1]:80", "http", "a@b", "[::1]:80", "", NULL, NULL},
        {"http://h/a@b", "http", NULL, "h", "/a@b", NULL, NULL},
        {"http://h?a@b/c", "http", NULL, "h", "", "a@b/c", NULL},
        {"http://h#a@b?c", "http", NULL, "h", "", NULL, "a@b?c"},
        {"x://@?#", "x", "", "", "", "", ""},
        {"file:///etc", "file", NULL, "", "/etc", NULL, NULL},
        {"urn:a:b", "urn", NULL, NULL, "a:b", NULL, NULL},
        {"//h/p", NULL, NULL, "h", "/p", NULL, NULL},
        {"a/b:c", NULL, NULL, NULL, "a/b:c", NULL, NULL},
        {"", NULL, NULL, NULL, "", NULL, NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Uri uri = uri_split(str(cases[i].text));
        assert_part(uri.scheme, cases[i].scheme);
        assert_part(uri.login, cases[i].login);
        assert_part(uri.host_port, cases[i].host_port);
        assert_part(uri.path, cases[i].path);
        assert_part(uri.query, cases[i].query);
        assert_part(uri.fragment, cases[i].fragment);
    }
}

TEST(a_slice_ends_at_its_length_and_not_at_a_nul) {
    assert_part(uri_split((Str){"http://host/path", 9}).authority, "ho");
    assert_int_equal(uri_split((Str){"http://a\0b/", 11}).authority.len, 3);
    assert_part(uri_split((Str){0}).path, "");
}

static void assert_decoded(Str text, Str expected, bool well_formed) {
    SCOPED(Buf) out = {0};
    assert_int_equal(percent_decode(&out, text), well_formed);
    assert_true(str_equal(buf_str(&out), expected));
}

TEST(escapes_are_decoded_once_and_broken_ones_stay) {
    assert_decoded(str("a%2fb%2F+%ff"), str("a/b/+\xff"), true);
    assert_decoded(str("%2541"), str("%41"), true);
    assert_decoded(str("a%00b"), (Str){"a\0b", 3}, true);
    assert_decoded(str("%%41"), str("%A"), false);
    assert_decoded((Str){"%41", 2}, str("%4"), false);
    LIST_EACH (broken, LIST("%", "%4", "%4g", "%-1", "% 1"))
        assert_decoded(str(broken), str(broken), false);
}

static void assert_normalized(const char *text, const char *expected) {
    SCOPED(Buf) out = {0};
    assert_int_equal(uri_put_normalized(&out, str(text)), expected[0] != '\0');
    assert_string_equal(buf_text(&out), expected);
}

TEST(spellings_of_one_address_are_normalized_alike) {
    assert_normalized("HTTPS://me@Ex%41mple.COM.:443/A%2fb?Q", "https://example.com/A/b?Q");
    assert_normalized("http://h:443/", "http://h:443/");
    assert_normalized("http://[::A]:80/", "http://[::a]/");
    assert_normalized("Note: %41", "Note: A");
    assert_normalized("/no/scheme", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_absent_part_differs_from_an_empty_one),
        cmocka_unit_test(a_slice_ends_at_its_length_and_not_at_a_nul),
        cmocka_unit_test(escapes_are_decoded_once_and_broken_ones_stay),
        cmocka_unit_test(spellings_of_one_address_are_normalized_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
