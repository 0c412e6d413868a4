/* Which changes to a repository's config are plain. */
#include "supervisor/monitor/guard/git_config.h"
#include "tests/unit/unit.h"

#define START                                                                                      \
    "[core]\n\tbare = false\n\thooksPath = .husky/_\n[alias]\n\tl = \"!git log \\\"$1\\\"\"\n"     \
    "[remote \"origin\"]\n\turl = https://example.com/a\n[submodule \"lib\"]\n\turl = ../lib\n"

static bool is_mine(const void *context UNUSED, const char *name) {
    return streq(name, "mine");
}

static char *compare(const char *old, const char *text) {
    return git_config_compare(str(old), str(text), &(GitConfigContext){false, is_mine, is_mine});
}

static void assert_added(List texts, bool plain) {
    LIST_EACH (added, texts) {
        AUTO_FREE char *text = xprintf(START "%s\n", added);
        AUTO_FREE char *objection = compare(START, text);
        if (plain != !objection)
            fail_msg("%s: %s", added, objection ?: "passed as plain");
    }
}

TEST(everyday_settings_are_plain) {
    assert_added(LIST("", "# a comment", "[user]\nname = A\nemail = a@example.com",
                      "[branch \"a/b\"]\nremote = origin\nmerge = refs/heads/a/b",
                      "[remote \"up\"]\nurl = git@example.com:a/b.git\nfetch = +refs/*:refs/up/*",
                      "[remote \"six\"]\nurl = ssh://[::1]/a", "[Pull]\r\nRebase = true\r",
                      "[submodule \"a/b\"]\nurl = /srv/b\nactive = true\nupdate = rebase",
                      "[color \"diff\"]\nmeta = blue", "[core]\nworktree = mine"),
                 true);
}

TEST(what_runs_a_program_or_reads_a_file_is_not) {
    assert_added(LIST("[core]\nfsmonitor = x", "[CORE]\nFSMonitor=x", "[core] sshCommand = x",
                      "[core]\nhooksPath = .husky/_", "[core]\nworktree = ..", "[core]\npager",
                      "[include]\npath = x", "[includeIf \"onbranch:a\"]\npath = x",
                      "[alias]\nst = !x", "[filter \"a\"]\nclean = x", "[diff.a]\ntextconv = x",
                      "[credential]\nhelper = x", "[submodule \"a\"]\nupdate = !x",
                      "[remote \"origin\"]\nuploadpack = x", "[remote \"new\"]\nurl = ext::sh",
                      "[remote \"new\"]\nurl = helper://a", "[remote \"new\"]\nurl = -oProxy=x:a",
                      "[user]\nname = a\\\\\n[core]\neditor = x",
                      "[user]\nname = a #\\\n[core]\neditor = x", "[unknown]\nkey = 1",
                      "[core \"x\"]\nbare = true", "[core", "[user]\nname = \"a"),
                 false);
}

TEST(what_redirects_a_remote_is_not) {
    assert_added(LIST("[remote \"origin\"]\nurl = https://example.org/b",
                      "[remote.origin]\nurl = https://example.org/b",
                      "[remote \"origin\"]\npushurl = https://example.org/b",
                      "[remote \"origin\"]\nmirror = true", "[remote]\npushDefault = up",
                      "[remote \"https://example.com/a\"]\nurl = https://example.org/b",
                      "[branch \"main\"]\nremote = https://example.org/b",
                      "[branch \"main\"]\npushRemote = up", "[http]\nproxy = example.org",
                      "[url \"https://example.org/\"]\ninsteadOf = https://example.com/",
                      "[submodule \"lib\"]\nurl = ../other"),
                 false);
}

TEST(removing_and_reordering_count_too) {
    AUTO_FREE char *removed = compare(START, "");
    AUTO_FREE char *swapped = compare("[core]\npager=a\npager=b\n", "[core]\npager=b\npager=a\n");
    assert_non_null(strstr(removed, "remove core.hookspath=.husky/_"));
    assert_non_null(strstr(removed, "remove remote.origin.url="));
    assert_null(strstr(removed, "submodule"));
    assert_non_null(swapped);
    assert_null(compare("[remote \"mine\"]\nurl = a\n", "[remote \"mine\"]\nurl = b\n"));
    assert_null(compare("[remote \"mine\"]\nurl = a\n", ""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everyday_settings_are_plain),
        cmocka_unit_test(what_runs_a_program_or_reads_a_file_is_not),
        cmocka_unit_test(what_redirects_a_remote_is_not),
        cmocka_unit_test(removing_and_reordering_count_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
