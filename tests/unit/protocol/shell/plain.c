/* Rules cover the forms that agents type, and nothing more. None of these commands is run. */
#include "tests/unit/protocol/shell/judged.h"

#define ALLOW(words) "{'effect':'allow','command':[" words "]}"
#define RULES                                                                                      \
    "'rules':[" ALLOW("'git','commit'") "," ALLOW("'npm','test'") "," ALLOW("'make'") "," ALLOW(   \
        "'pytest'") "," ALLOW("'grep'")
#define HERE(text) "\"$(cat <<'END'\n" text "\nEND\n)\""

/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
TEST(an_allow_covers_words_whose_value_is_known) {
    write_bytes("home/app/src/a.c", str(""));
    use_permissions(RULES "]");
    expect(EFFECT_ALLOW, "rule",
           LIST("git commit -m " HERE("It's $5 (or `so`)\n\n{a,b} *"),
                "npm test; echo \"exit: $?\"", "git commit -m \"$(cat <<E\nFix it\nE\n)\"",
                "git commit -m \"At $(ls src)\"", "npm test | tail -3; echo ${PIPESTATUS[0]}",
                "make -j$(nproc) src/*.c", "make -C \"$PWD\"/src", "git -C src --no-pager commit",
                "PYTHONPATH=src pytest *.py", "for t in all check; do make $t > $t.log; done"));
    expect(EFFECT_ALLOW, "harmless",
           LIST("ls src/*.c", "ls s*", "wc -l src/{a,b}.?", "egrep -rn x . --include=*.ts",
                "cd src && cat *.c", "for f in src/*.c; do echo \"== $f\"; head -5 $f; done",
                "echo \"$(git status -s)\"", "git -C src log -1"));
}

TEST(it_covers_no_word_whose_value_is_not) {
    write_bytes("home/app/-o.c", str(""));
    use_permissions(RULES "]");
    expect(EFFECT_ASK, "unmatched",
           LIST("git commit -m \"$(touch a)\"", "git commit \"$(ls)\"", "git commit -m $(ls)",
                "git commit -m \"$(cat <<E\n$(touch a)\nE\n)\"", "echo $((x))", "echo \"${x@P}\"",
                "cat " HERE("../diary"), "cat " HERE(".env"), "cat \"$(ls)\"", "sort *.c",
                "cat .e*", "cat not*", "cat .{env,x}", "cat u*/diary", "ls up/*", "ls ~/*", "ls /*",
                "make *", "make {1..3}", "find *", "cd .. && ls *", "git -C .. commit",
                "git -C up commit", "PYTHONPATH=src make", "PYTHONPATH=/x pytest",
                "for f in .e* a; do cat $f; done", "for f in 'a .env'; do cat $f; done",
                "for PATH in .; do ls; done", "for f in a; do true; done; cat $f",
                "for f in a; do for f in .e; do true; done; cat ${f}nv; done",
                "for f in a; do cat {$f,b}x; done", "for f in $x; do cat $f; done",
                "for f in a; do sh -c 'cat $f'; done", "for c in rm; do $c a; done",
                "cat() { true; }; git commit " HERE("a"), "sh -c 'ls {a,b}'"));
}

TEST(a_deny_sees_what_was_spelt_out) {
    write_bytes("home/app/src/a.key", str(""));
    use_permissions(RULES ",{'effect':'deny','command':['git','commit'],'anyArg':['--amend']},"
                          "{'effect':'deny','server':'postern',"
                          "'access':'read','args':{'path':{'glob':'*.key'}}}]");
    expect(EFFECT_ALLOW, "rule", LIST("git commit -m " HERE("a")));
    expect(EFFECT_DENY, "rule",
           LIST("git commit " HERE("--amend"), "git commit --{amend,all}", "cat src/*"));
    expect(EFFECT_ASK, "rule", LIST("for f in a; do git commit $f; done"));
}

/* NOLINTEND(bugprone-suspicious-missing-comma) */

TEST(with_masks_a_rule_covers_a_reader_that_is_fed_and_the_runs_own_tmp) {
    List texts = LIST("npm test > /tmp/log 2>&1", "find . -name '*.c' | xargs -r grep x",
                      "find src -type f -exec grep -l x {} +");
    use_permissions(RULES "]");
    expect(EFFECT_ASK, "unmatched", texts);
    masked = true;
    expect(EFFECT_ALLOW, "rule", texts);
    expect(EFFECT_ASK, "unmatched",
           LIST("ls | xargs make", "ls | xargs cat", "ls | xargs -Igrep grep x", "ls > /tmp/log",
                "find . -fprint a -exec grep x {} +", "find . -exec grep x {} + -fprint a",
                "npm test > /tmp/../log"));
}

TEST(spelling_out_is_bounded) {
    expect(EFFECT_ASK, "unmatched",
           LIST("ls {a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}",
                "for a in {a,b,c,d}{a,b,c,d}{a,b,c,d}; do for b in {a,b,c,d}{a,b,c,d}{a,b,c,d}; do "
                "for c in {a,b,c,d}{a,b,c,d}{a,b,c,d}; do ls; done; done; done"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JUDGED_TEST(an_allow_covers_words_whose_value_is_known),
        JUDGED_TEST(it_covers_no_word_whose_value_is_not),
        JUDGED_TEST(a_deny_sees_what_was_spelt_out),
        JUDGED_TEST(with_masks_a_rule_covers_a_reader_that_is_fed_and_the_runs_own_tmp),
        JUDGED_TEST(spelling_out_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
