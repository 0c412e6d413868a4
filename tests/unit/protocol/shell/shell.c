/* Splitting shell text. A tree is shown as its simple commands, in the order that they are found:
 * "|" stands between words, and " ; " between commands. */
#include "protocol/shell/shell.h"
#include "tests/unit/unit.h"

static void show(Buf *out, const Node *node) {
    VEC_EACH (substitution, &node->substitutions)
        show(out, *substitution);
    for (size_t i = 0; node->kind == NODE_SIMPLE && i < node->words.count; i++)
        buf_printf(out, "%s%s", i ? "|" : out->len ? " ; " : "", node->words.data[i].text);
    VEC_EACH (child, &node->children)
        show(out, *child);
}

static const char *split(Buf *out, const char *text, bool plain_sh) {
    ShellBudget budget = {0};
    ShellParse parse = {&budget, plain_sh};
    AUTO(Node) *tree = shell_parse(&parse, text);
    assert_int_equal(budget.depth, 0);
    buf_resize(out, 0);
    show(out, tree);
    return parse.problem;
}

typedef struct Row {
    const char *text, *commands;
} Row;

static void check_rows(const Row *rows, size_t count, bool plain_sh) {
    SCOPED(Buf) found = {0};
    for (const Row *row = rows; row < rows + count; row++) {
        const char *problem = split(&found, row->text, plain_sh);
        if (problem || !streq(buf_text(&found), row->commands))
            fail_msg("%s\ngave: %s", row->text, problem ? problem : buf_text(&found));
    }
}

TEST(quotes_and_escapes_make_words) {
    static const Row rows[] = {
        {"", ""},
        {"  # only a comment", ""},
        {"a  b\tc", "a|b|c"},
        {"grep 'a;b' f", "grep|a;b|f"},
        {"a \"b && c\" d", "a|b && c|d"},
        {"g'i't \"cl\"ean", "git|clean"},
        {"\\git cl\\ean", "git|clean"},
        {"a b\\ c \\; d", "a|b c|;|d"},
        {"gi\\\nt \\\n clean", "git|clean"},
        {"a '' \"\"", "a||"},
        {"a '$(b)' '`c`'", "a|$(b)|`c`"},
        {"a \"\\$(b) \\` \\\" \\x\"", "a|$(b) ` \" \\x"},
        {"a 'it'\\''s'", "a|it's"},
        {"a b#c #d; e", "a|b#c"},
        {"a #\\\nb", "a ; b"},
        {"$'\\x67\\151\\u0074' $'a\\'b'", "git|a'b"},
        {"$\"git\" clean", "git|clean"},
        {"a $ b$", "a|$|b$"},
        {"a if then fi {", "a|if|then|fi|{"},
        {"A=1 B='x y' a C=2", "a|C=2"},
        {"a é ✓", "a|é|✓"},
    };
    check_rows(rows, COUNT(rows), false);
}

TEST(every_command_is_found) {
    static const Row rows[] = {
        {"a; b && c || d | e |& f & g\nh", "a ; b ; c ; d ; e ; f ; g ; h"},
        {"a&&b||c|d&e;f", "a ; b ; c ; d ; e ; f"},
        {"a &&\n\n b |\n c", "a ; b ; c"},
        {"(a; (b)) && { c; }", "a ; b ; c"},
        {"((a); (b))", "a ; b"},
        {"! a | b", "a ; b"},
        {"time { a; }", "a"},
        {"if a; then b; elif c; then d; else e; fi", "a ; b ; c ; d ; e"},
        {"while a; do b; done; until c\ndo d\ndone", "a ; b ; c ; d"},
        {"for x in $(a) y; do b; done", "a ; b"},
        {"for ((i = $(a); i < 2; i++)); do b; done", "a ; b"},
        {"select x in y; do a; done", "a"},
        {"case $(a) in (x|$(b)) c;; y) d;& *) e;;& esac", "a ; b ; c ; d ; e"},
        {"f() { a; }; function g { b; }; function h() (c)", "a ; b ; c"},
        {"[[ -n $(a) && x < y ]] && b", "a ; b"},
        {"(( x = $(a) ))", "a"},
        {"x=(1 $(a)\n2) b", "a ; b"},
        {"a $(b $(c))", "c ; b|$(c) ; a|$(b $(c))"},
        {"a \"x $(b \")\") y\"", "b|) ; a|x $(b \")\") y"},
        {"a `b \\`c\\``", "c ; b|`c` ; a|`b \\`c\\``"},
        {"a $(case x in y) b;; esac)", "b ; a|$(case x in y) b;; esac)"},
        {"a $(b # )\n)", "b ; a|$(b # )\n)"},
        {"a ${x:-$(b)} \"${y:-`c`}\"", "b ; c ; a|${x:-$(b)}|${y:-`c`}"},
        {"a $((1 + $(b)))", "b ; a|$((1 + $(b)))"},
        {"a <(b) >(c)", "b ; c ; a|/dev/fd/N|/dev/fd/N"},
        {"x=$(a)", "a"},
        {"a > $(b) 2>&1 < f c", "b ; a|c"},
        {">f a 2>>g b &>h", "a|b"},
        {"a >&-b", "a|b"},
        {"a <<< $(b)", "b ; a"},
        {"a <<E\nb; $(c) `d`\nE\ne", "c ; d ; a ; e"},
        {"a <<'E'\n$(b)\nE\nc", "a ; c"},
        {"a <<\\E; b\n$(c)\nE", "a ; b"},
        {"a <<-E\n\tb\n\tE\nc", "a ; c"},
        {"a <<E <<F\nb\nE\nc\nF\nd", "a ; d"},
        {"a <<E\n E\nE \nb\nE", "a"},
        {"a \"$(b <<'E'\nit's (c)\nE\n)\"", "b ; a|$(b <<'E'\nit's (c)\nE\n)"},
    };
    check_rows(rows, COUNT(rows), false);
}

TEST(a_plain_sh_reads_some_text_differently) {
    static const Row rows[] = {
        {"a &>f b", "a ; b"},
        {"a $'\\' ; b ; c '\\'", "a|$\\ ; b ; c|\\"},
        {"[[ a || b ]]", "[[|a ; b|]]"},
        {"((a b))", "a|b"},
    };
    check_rows(rows, COUNT(rows), true);
}

TEST(what_is_broken_or_ambiguous_is_not_split) {
    SCOPED(Buf) found = {0};
    LIST_EACH (text, LIST("a 'b", "a \"b", "a `b", "a $(b", "a ${b", "a $((1", "a $'b", "(a", "a)",
                          "{ a", "{ a }", "a; }", "a &&", "| a", "a | | b", "; a", "a;; b", "a >",
                          "a (b)", "if a; then b", "fi", "while a; do b", "case x in", "[[ a",
                          "f()", "a <<E", "a <<E\nb", "a <<$x\n$x", "a <<E\nE\\\n\nb\nE",
                          "a $(b <<E\nE)\nE\n)", "coproc a", "x=1 if", "a | ! b", "a $[1]",
                          "a ${ b; }", "a $'\\0'", "a $'\\cA'", "a \"${x:-'}\"", "a $\\\n(b)",
                          "a `b '`", "a >&'$(b)'", "a >&$x", "a ${x['$(b)']}"))
        if (!split(&found, text, false))
            fail_msg("%s\nwas split into: %s", text, buf_text(&found));
}

TEST(words_know_what_is_not_fixed) {
    static const struct {
        const char *text;
        bool expands, splits, pattern;
        size_t home;
    } rows[] = {
        {"plain"},
        {"'$x*'"},
        {"\\$x\\*"},
        {"\"*\""},
        {"{}"},
        {"HEAD@{1}"},
        {"["},
        {"'~'"},
        {"a~"},
        {"~", .home = 1},
        {"~/x", .home = 1},
        {"~bob", .expands = true},
        {"$x", true, true},
        {"$1", true, true},
        {"\"$x\"", true},
        {"\"$@\"", true, true},
        {"\"${x[@]}\"", true, true},
        {"`a`", true, true},
        {"\"$(a)\"", true},
        {"\"$HOME\"/x", true, .home = 5},
        {"${HOME}", true, true, .home = 7},
        {"*.c", .pattern = true},
        {"a?", .pattern = true},
        {"[ab]", .pattern = true},
        {"{a,b}", .pattern = true},
        {"x{1..3}", .pattern = true},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        ShellParse parse = {&(ShellBudget){0}};
        AUTO(Node) *tree = shell_parse(&parse, rows[i].text);
        const Word *word = tree->children.data[0]->children.data[0]->words.data;
        if (word->expands != rows[i].expands || word->splits != rows[i].splits ||
            word->pattern != rows[i].pattern || word->home != rows[i].home)
            fail_msg("%s", rows[i].text);
    }
}

static bool splits_repeated(const char *open, const char *close, size_t count) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) found = {0};
    for (size_t i = 0; i <= 2 * count; i++)
        buf_puts(&text, i < count ? open : i == count ? "a" : close);
    return !split(&found, buf_text(&text), false);
}

TEST(nesting_and_words_are_bounded) {
    static const char *const pairs[][2] = {
        {"( ", " )"}, {"$( ", " )"}, {"{ ", "; }"}, {"${x:-", "}"}};
    for (size_t i = 0; i < COUNT(pairs); i++) {
        assert_true(splits_repeated(pairs[i][0], pairs[i][1], SHELL_MAX_DEPTH));
        assert_false(splits_repeated(pairs[i][0], pairs[i][1], SHELL_MAX_DEPTH + 1));
        assert_false(splits_repeated(pairs[i][0], pairs[i][1], 20000));
    }
    assert_true(splits_repeated("a ", "", SHELL_MAX_WORDS - 1));
    assert_false(splits_repeated("a ", "", SHELL_MAX_WORDS));
}

TEST(a_guess_finds_commands_in_broken_text) {
    SCOPED(Buf) found = {0};
    AUTO(Node) *tree = shell_guess(&(ShellBudget){0}, "a 'b; if \"g\"it clean $(c");
    show(&found, tree);
    assert_string_equal(buf_text(&found), "a|b ; git|clean|$ ; c");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_and_escapes_make_words),
        cmocka_unit_test(every_command_is_found),
        cmocka_unit_test(a_plain_sh_reads_some_text_differently),
        cmocka_unit_test(what_is_broken_or_ambiguous_is_not_split),
        cmocka_unit_test(words_know_what_is_not_fixed),
        cmocka_unit_test(nesting_and_words_are_bounded),
        cmocka_unit_test(a_guess_finds_commands_in_broken_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
