#include "tests/unit/broker/schema/fixture.h"

#include "protocol/json/splice.h"

#include <pcre2.h>

static void expect_pattern(const char *pattern, const char *value, const char *expected) {
    SCOPED(Buf) schema = {0};
    buf_putc(&schema, '{');
    json_add_text(&schema, "pattern", pattern);
    buf_putc(&schema, '}');
    expect(buf_text(&schema), value, expected);
}

TEST(patterns_mean_what_ecma_262_says) {
    /* A pattern, a string that matches, and one that does not. */
    static const char *const rows[][3] = {
        {"^a\\:\\/\\-\\_\\é$", "'a:/-_é'", "'a'"},
        {"^\\d\\w$", "'1_'", "'٣_'"},
        {"^\\w$", "'e'", "'é'"},
        {"^\\p{L}\\p{Letter}\\pL$", "'é字x'", "'é1x'"},
        {"^[\\p{gc=Lu}\\p{Decimal_Number}]\\P{General_Category=Letter}$", "'٣!'", "'Aa'"},
#if PCRE2_MINOR >= 40
        {"^\\p{Script=Greek}\\p{Emoji}$", "'λ😀'", "'l😀'"},
#endif
        {"^(?=.*\\d)(?!x)..(?<=b)(?<!a)", "'ab1'", "'xb1'"},
        {"^\\u00e9\\u{1F600}\\uD83D\\uDE00\\x41$", "'é😀😀A'", "'e😀😀A'"},
        {"^[^\\uD800-\\uDFFF]$", "'😀'", "'\\ud800'"},
        {"^[^]$", "'\\n'", "''"},
        {"^a[]?$|[]", "'a'", "'b'"},
        {"^a$", "'a'", "'a\\n'"},
        {"^.$", "'😀'", "'\\u2028'"},
        {"^.$", "'\\u0000'", "'\\r'"},
        {"^\\s[\\s]\\S[\\S]$", "'\\ufeff\\u00a0\\u0085😀'", "'  \\u3000x'"},
        {"^[^\\S\\n]$", "'\\u2003'", "'\\n'"},
        {"^[\\s\\S]{2}$", "'\\nx'", "'x'"},
        {"^\\v\\cJ\\0\\t[\\b]$", "'\\u000b\\n\\u0000\\t\\b'", "'\\n\\n\\u0000\\t\\b'"},
        {"^[\\w-.]+[+-\\d][--/][a-]$", "'a-.-.-'", "'a,-.-'"},
        {"^[[][.,.][:a:]]$", "'[,:]'", "'[,b]'"},
        {"^a{,2}}{$", "'a{,2}}{'", "'a'"},
        {"^(a)?\\1(?<x>b|c)\\k<x>$", "'bb'", "'bc'"},
        {".*b|c", "'a\\nb'", "'a'"},
        {"\\bx\\B", "'éxy'", "'axy'"},
        {"(?i)\\A(?P<n>[[:alpha:]])b\\Z", "'aB'", "'aB\\n'"},
        {"(?s)^.$", "'\\n'", "'ab'"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_pattern(rows[i][0], rows[i][1], "");
        expect_pattern(rows[i][0], rows[i][2], "must match the pattern");
    }
    expect_pattern("", "''", "");
}

TEST(bad_patterns_are_refused_at_load) {
    LIST_EACH (pattern, LIST("(", "[a", "[a-", "a\\", "[z-a]", "\\p{Nonsense}", "\\p{L", "\\p",
                             "\\u12", "\\u{110000}", "\\k", "\\c", "\\C", "\\Qa\\E", "(*UCP)a",
                             "(?R)", "(?", "(?x)a", "\\2", "a{65536}", "(?i)[a-\\u{10ffff}]"))
        expect_pattern(pattern, "1", "refused: at /pattern: the pattern does not compile: ");
    expect("{'patternProperties':{'(':{}}}", "1", "refused: at /patternProperties/(: the pattern");
}

TEST(pattern_sizes_are_bounded) {
    AUTO_FREE char *longest = repeat("[", "a", SCHEMA_MAX_PATTERN_BYTES - 2, "]");
    AUTO_FREE char *too_long = xprintf("^%s", longest);
    expect_pattern(longest, "'a'", "");
    expect_pattern(too_long, "'a'", "longer than 8192 bytes");

    /* Each compiles to between 16 and 64 KiB. */
    const char *part = "{'pattern':'(?:a|b){1000}'},";
    AUTO_FREE char *some = repeat("{'allOf':[", part, SCHEMA_MAX_REGEX_BYTES / (64 * KIB), "{}]}");
    AUTO_FREE char *many = repeat("{'allOf':[", part, SCHEMA_MAX_REGEX_BYTES / (16 * KIB), "{}]}");
    expect(some, "1", "");
    expect(many, "1", "the patterns compile to more than");
}

TEST(regex_work_is_bounded) {
    const char *costly = "patterns take too much work";
    AUTO_FREE char *short_run = repeat("'", "a", 60, "!'");
    AUTO_FREE char *long_run = repeat("'", "a", 50000, "!b'");
    expect_pattern("^(a+)+$", short_run, costly);
    expect_pattern("[a-z]+b", long_run, costly);
    AUTO_FREE char *two_runs = repeat("'", "a", 50000, "'");
    two_runs[25001] = '!';
    expect_pattern("[a-z]{25001}", two_runs, costly);
    expect_pattern("^(a*)(?:\\1b|.)*$b", long_run, costly);
    expect_pattern(".*c$", long_run, "must match");
    expect("{'not':{'pattern':'^(a+)+$'}}", short_run, costly);

    /* The budget is for the whole check, not for each match. */
    const char *schema = "{'items':{'not':{'pattern':'^(a+)+$'}}}";
    AUTO_FREE char *many = repeat("[", "'aaaaaaaaaaaaaa!',", 2000, "1]");
    expect(schema, "['aaaaaaaaaaaaaa!']", "");
    expect(schema, many, costly);
}

TEST(a_group_may_repeat_over_megabytes) {
    const char *base64 = "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";
    AUTO_FREE char *good = repeat("'", "QUJD", 2 * MIB, "QQ=='");
    AUTO_FREE char *bad = repeat("'", "QUJD", 150000, "Q'");
    expect_pattern(base64, good, "");
    expect_pattern(base64, bad, "must match");

    /* These two have the other answer if the group gives back no round. */
    expect_pattern("^(?:QUJD)*QUJDQ$", bad, "");
    expect_pattern("^(?!(?:QUJD)*QUJDQ$)", bad, "must match");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_mean_what_ecma_262_says),
        cmocka_unit_test(bad_patterns_are_refused_at_load),
        cmocka_unit_test(pattern_sizes_are_bounded),
        cmocka_unit_test(regex_work_is_bounded),
        cmocka_unit_test(a_group_may_repeat_over_megabytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
