/* Nothing here is run: these are the words of programs that must not start. */
#include "protocol/shell/started.h"

#include <setjmp.h>

#include <cmocka.h>

static bool is_catastrophic(const char *cwd, const char *program, List argv) {
    SCOPED(Spellings) spellings = {0};
    spellings_find(&spellings, program, argv, (Str){0});
    AUTO_FREE char *limit = spellings_catastrophe(&spellings, cwd, "/home/ana");
    return limit;
}

static void catastrophes_are_found_in_real_words(void **state UNUSED) {
    const char *app = "/home/ana/app";
    assert_true(is_catastrophic(app, "/bin/rm", LIST("rm", "-rf", "/")));
    assert_true(is_catastrophic(app, "/bin/rm", LIST("other", "-rf", "..")));
    assert_true(is_catastrophic(app, "/bin/busybox", LIST("busybox", "rm", "-r", "/usr/")));
    assert_true(is_catastrophic("/dev", "/bin/dd", LIST("dd", "if=x", "of=sda")));
    assert_true(is_catastrophic(app, "/sbin/mke2fs", LIST("mkfs.ext4", "/dev/sda1")));
    assert_false(is_catastrophic(app, "/bin/rm", LIST("rm", "-rf", "build", "", "~", "*")));
    assert_false(is_catastrophic(app, "/bin/dd", LIST("dd", "if=/dev/sda", "of=/dev/null")));
    assert_false(is_catastrophic(app, "/bin/echo", LIST("echo", "rm", "-rf", "/")));
    assert_false(is_catastrophic(app, "/bin/rm", LIST("")));
}

static bool denies(const char *words, const char *program, List argv, const char *head) {
    SCOPED(Spellings) spellings = {0};
    AUTO_FREE char *text = xprintf("{\"effect\":\"deny\",\"command\":[%s]}", words);
    AUTO(Rule) *rule = rule_of_agent("a test", text);
    assert_non_null(rule);
    spellings_find(&spellings, program, argv, str(head));
    return spellings_match(&spellings, rule);
}

static void a_program_goes_by_all_its_names(void **state UNUSED) {
    const char *clean = "\"git\",\"clean\"";
    assert_true(denies(clean, "/bin/git", LIST("g", "-C", "x", "clean"), NULL));
    assert_true(denies(clean, "/bin/git", LIST("/lib/git-core/git-clean", "-f"), NULL));
    assert_true(denies(clean, "/app/x", LIST("./x"), "#! /bin/git  clean\nmore"));
    assert_true(denies("\"npm\"", "/lib/npm-cli.js", LIST("npm", "ci"), "#!/bin/env node\n"));
    assert_false(denies(clean, "/bin/git", LIST("git-add", "clean"), NULL));
    assert_false(denies(clean, "/bin/sh", LIST("sh", "-c", "echo git clean"), "#!"));
}

static bool meets_glob(List argv) {
    SCOPED(Spellings) spellings = {0};
    AUTO(Rule) *rule = rule_of_agent("a test", "{\"effect\":\"ask\",\"commandGlob\":\"*deploy*\"}");
    spellings_find(&spellings, argv[0], argv, (Str){0});
    return spellings_match(&spellings, rule);
}

static void text_for_later_is_not_searched(void **state UNUSED) {
    assert_true(meets_glob(LIST("/bin/make", "deploy")));
    assert_true(meets_glob(LIST("/bin/sh", "deploy.sh")));
    assert_false(meets_glob(LIST("/bin/bash", "-c", "postern exec -- 'make deploy'")));
    assert_false(meets_glob(LIST("/bin/postern", "exec", "--", "make deploy")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(catastrophes_are_found_in_real_words),
        cmocka_unit_test(a_program_goes_by_all_its_names),
        cmocka_unit_test(text_for_later_is_not_searched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
