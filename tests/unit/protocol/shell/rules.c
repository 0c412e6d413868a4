/* Holding every part of a command against rules and grants. */
#include "protocol/json/splice.h"
#include "tests/unit/protocol/shell/judged.h"

#define FULL "'mode':'full','acceptRisk':true,"
#define ALLOW(words) "{'effect':'allow','command':[" words "]}"
#define DENY_CLEAN "{'effect':'deny','command':['git','clean']}"

static void save_grant(const char *rule) {
    SCOPED(Buf) saved = {0};
    buf_puts(&saved, "{\"version\":1,\"id\":\"g\",\"approver\":\"ann\",\"scope\":\"workspace\"");
    json_add_text(&saved, "rule", rule);
    buf_putc(&saved, '}');
    grants_read(&grants, &(StoreEntry){workspace, "g", buf_str(&saved)}, 1, "run");
}

TEST(a_deny_applies_to_every_part) {
    use_permissions(FULL "'rules':[" DENY_CLEAN "]");
    List texts = LIST(
        "git clean -fd", "true && git clean", "false || git clean", "true; git clean",
        "true\ngit clean", "true | git clean", "true & git clean", "(git clean)", "{ git clean; }",
        "echo $(git clean)", "echo \"`git clean`\"", "cat <(git clean)", "x=$(git clean)",
        "echo ${x:-$(git clean)}", "cat <<E\n$(git clean)\nE", "ls > $(git clean)",
        "if true; then git clean; fi", "for x in y; do git clean; done", "f() { git clean; }",
        "! git clean", "A=1 git clean", ">a git clean", "/usr/bin/git clean", "g'i't cl\\ean",
        "$'\\x67it' clean", "\"$dir\"/git clean", "git -C src clean", "git -c a=b --no-pager clean",
        "env git clean", "env -i -u A B=1 git clean", "/usr/bin/env -- git clean",
        "env -S 'git clean'", "command git clean", "exec -a x git clean", "time -p git clean",
        "nice -n 5 nohup git clean", "timeout -s KILL 5 git clean", "sudo -u bob git clean",
        "stdbuf -oL setsid git clean", "flock lock git clean", "flock lock -c 'git clean'",
        "xargs -n 1 git clean", "find . -exec git clean {} ';'", "watch -n 1 git clean",
        "sh -c 'git clean'", "bash -lc 'true; git clean'", "bash -o pipefail -ec -- 'git clean'",
        "sh -c \"sh -c 'env git clean'\"", "busybox sh -c 'git clean'", "su bob -c 'git clean'",
        "eval 'git clean'", "eval git clean", "trap 'git clean' EXIT", "alias x='git clean'",
        "sh <<E\ngit clean\nE", "bash <<< 'git clean'", "sh -c 'true &>a git clean'",
        "npx -y git clean", "npm exec -c 'git clean'", "uv run --with x git clean",
        "git rebase main -x 'git clean'", "git submodule foreach git clean", "coproc git clean",
        "echo >&'$(git clean)'", "git clean; echo '");
    expect(EFFECT_DENY, "rule", texts);
    LIST_EACH (text, texts) {
        judge(text);
        if (!assessment.findings.deny)
            fail_msg("only a guess denied: %s", text);
    }
    expect(EFFECT_ALLOW, "mode",
           LIST("echo git clean", "echo 'a; git clean'", "git status # git clean", "git cleanup",
                "git commit -m clean", "git log $x", "make clean", "cat <<'E'\n$(git clean)\nE",
                "sh build.sh", "git rebase $base", "\"$venv\"/python x"));
}

TEST(a_deny_that_could_match_asks_or_in_full_mode_denies) {
    List texts = LIST("git $x", "$x clean", "\"$x\" clean", "git cl${x}n", "git cle*",
                      "git {clean,}", "{git,clean}", "$(echo git clean)", "xargs git", "env $x",
                      "timeout $x true", "sh -c \"$x\"", "eval \"$x\"", "echo x | sh",
                      "git -c alias.x=clean x", "parallel git ::: clean", "echo '");
    use_permissions("'rules':[" DENY_CLEAN "," ALLOW("'git'") "]");
    expect(EFFECT_ASK, "rule", texts);
    use_permissions(FULL "'rules':[" DENY_CLEAN "]");
    expect(EFFECT_DENY, "rule", texts);
}

TEST(a_force_push_is_told_from_other_pushes) {
    use_permissions("'rules':[{'effect':'deny','command':['git','push'],"
                    "'anyArg':['-f','--force']}," ALLOW("'git'") "]");
    expect(EFFECT_DENY, "rule",
           LIST("git -C sub push -f", "git push origin main --force", "git push -uf origin"));
    expect(EFFECT_ALLOW, "rule", LIST("git push origin ui-fix", "git add -f a && git push"));
}

TEST(an_allow_needs_every_part_and_nothing_dynamic) {
    use_permissions(
        "'rules':[" ALLOW("'make'") "," ALLOW("'git','status'") "," ALLOW("'npx','tsc'") "]");
    expect(EFFECT_ALLOW, "rule",
           LIST("make", "cd src && make 2>&1", "make -j4 | tail -n 5", "make && git status -s",
                "make > log", "make >/dev/null", "CI=1 make", "timeout 60 make", "env make",
                "sh -c 'make; git status'", "sh -c make > log", "make 'a;b' '$x'", "npx tsc -b"));
    expect(EFFECT_ASK, "unmatched",
           LIST("make; touch a", "make $(touch a)", "make $x", "make *", "make `git status`",
                "make > ../log", "make > /tmp/log", "make > up/log", "make > $x", "make < ../diary",
                "cd .. && make", "cd $x && make", "cd up; make > log", "./make", "/tmp/make",
                "git stash", "git -c core.pager=x status", "CC=x make", "env PATH=. make",
                "sudo make", "./env make", "bash -lc make", "env -C / make", "xargs make",
                "make() { true; }; make", "make; echo x > a", "make; cd . > a", "make; > a",
                "make; cat ../diary", "make '", "npx eslint", "npx tsc; tsc"));
}

TEST(sh_is_read_both_ways) {
    use_permissions("'rules':[" ALLOW("'make'") "]");
    expect(EFFECT_ALLOW, "rule", LIST("make &>log touch a"));
    shell = "/bin/sh";
    expect(EFFECT_ASK, "unmatched", LIST("make &>log touch a"));
}

TEST(an_ask_rule_beats_an_allow) {
    use_permissions("'rules':[" ALLOW("'git'") ",{'effect':'ask','command':['git','push']},"
                                               "{'effect':'ask','command':['ls']}]");
    expect(EFFECT_ASK, "rule", LIST("git add a && git push", "env git push", "ls"));
}

TEST(only_a_rule_that_names_a_deletion_covers_it) {
    List deletions = LIST("rm a", "rmdir src", "unlink a", "git clean -f", "git -C src rm a",
                          "find src -delete", "find . -exec rm {} +", "ls | xargs rm",
                          "sh -c 'rm a'", "npx rimraf a", "rsync --delete a/ b/");
    use_permissions("'rules':[" ALLOW("'git'") "," ALLOW("'find'") "," ALLOW("'npx'") "," ALLOW(
        "'rsync'") ",{'effect':'allow','tool':'run_command'}]");
    save_grant("{\"effect\":\"allow\",\"command\":[\"rm\"]}");
    expect(EFFECT_ASK, "unmatched", deletions);
    config->mode = MODE_AUTO;
    LIST_EACH (text, deletions) {
        judge(text);
        assert_true(command.deletion);
        assert_null(assessment.proposal);
        assessment.findings.review = REVIEWED_ALLOW;
        assert_int_equal(order_decide(config, &assessment.findings, NULL).effect, EFFECT_ASK);
    }
    use_permissions("'rules':[" ALLOW("'rm'") "," ALLOW("'git','clean'") "]");
    expect(EFFECT_ALLOW, "rule", LIST("rm a", "git clean -f"));
}

TEST(a_deletion_lists_its_targets) {
    AUTO_FREE char *file = xprintf("%s/src/-a", workspace);
    AUTO_FREE char *link = xprintf("%s/up", workspace);
    judge("cd src && rm -f -- -a ../up ./-a");
    assert_list(&command.targets, LIST(file, link));
    judge("git clean -fd");
    assert_list(&command.targets, LIST(workspace));
}

TEST(a_proposed_grant_holds_no_free_text) {
    static const char *const rows[][2] = {
        {"git commit -m 'use the token ghp_0123456789abcdefghij'", "\"git\",\"commit\""},
        {"npm run build -- --key=hunter2", "\"npm\",\"run\",\"build\""},
        {"cd src && make test | tail", "\"make\",\"test\""},
        {"make KEY=hunter2", "\"make\""},
        {"timeout 5 cargo test", "\"cargo\",\"test\""},
        {"node tools/build.js hunter2", "\"node\",\"tools/build.js\""},
        {"./configure --key=hunter2", "\"./configure\""},
        {"git -C src commit", "\"git\",\"commit\""},
        {"git -c a=b commit"},
        {"git config a b"},
        {"npm run 'Hunter 2'"},
        {"npm exec x"},
        {"npm run test:e2e", "\"npm\",\"run\",\"test:e2e\""},
        {"python -m pytest -k hunter2", "\"python\",\"-m\",\"pytest\""},
        {".venv/bin/python3.12 -m pip install x",
         "\".venv/bin/python3.12\",\"-m\",\"pip\",\"install\""},
        {"npx vitest run src", "\"npx\",\"vitest\""},
        {"pnpm exec vitest run", "\"pnpm\",\"exec\",\"vitest\""},
        {"uv run python -m pytest", "\"uv\",\"run\",\"python\",\"-m\",\"pytest\""},
        {". .venv/bin/activate", "\".\",\".venv/bin/activate\""},
        {"node --test a.js", "\"node\",\"--test\""},
        {"git add src/*.c", "\"git\",\"add\""},
        {"python -m timeit x"},
        {"node --test --import x"},
        {"npx -p x vitest"},
        {"npx node -e 1"},
        {"uv run sh -c make"},
        {"node -e 1"},
        {"python3 ../x.py"},
        {"sed x.sh"},
        {"source x.sh"},
        {"sh -c make"},
        {"sudo make"},
        {"export A=1"},
        {"make $x"},
        {"make; node -e 1"},
        {"a; b; c; d; e"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_int_equal(judge(rows[i][0]), EFFECT_ASK);
        AUTO_FREE char *rule =
            rows[i][1] ? xprintf("{\"effect\":\"allow\",\"command\":[%s]}", rows[i][1]) : NULL;
        if (!str_equal(str(assessment.proposal), str(rule)))
            fail_msg("%s proposes %s", rows[i][0], rule ? "something else" : assessment.proposal);
        if (rule) {
            save_grant(rule);
            expect(EFFECT_ALLOW, "grant", LIST(rows[i][0]));
            grants_clear(&grants);
        }
    }
}

TEST(one_grant_covers_up_to_four_parts) {
    judge("git add . && git commit -m 'a secret' && git add b");
    assert_string_equal(assessment.proposal,
                        "[{\"effect\":\"allow\",\"command\":[\"git\",\"add\"]},"
                        "{\"effect\":\"allow\",\"command\":[\"git\",\"commit\"]}]");
    save_grant(assessment.proposal);
    expect(EFFECT_ALLOW, "grant", LIST("git add a && git commit -m b", "git add c"));
    expect(EFFECT_ASK, "unmatched", LIST("git add . && git push", "a; b; c; d"));
    assert_non_null(assessment.proposal);
    judge("npm run build && node -e 1");
    assert_non_null(strstr(assessment.remark, "`npm run build`"));
}

TEST(a_grant_cannot_be_stretched) {
    save_grant("{\"effect\":\"allow\",\"command\":[\"git\",\"rebase\"]}");
    expect(EFFECT_ALLOW, "grant", LIST("git rebase main"));
    expect(EFFECT_ASK, "unmatched",
           LIST("git push", "git rebase; touch a", "git rebase $x", "git rebase -x 'touch a'"));
    use_permissions("'mode':'auto'");
    expect(EFFECT_ASK, "review", LIST("git rebase main"));
}

static size_t next_random(uint64_t *seed, size_t below) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % below;
}

TEST(no_text_after_a_denied_line_lifts_the_deny) {
    static const char *const pieces[] = {
        " ",  "\n", ";",  "&",   "|",   "(",     ")",    "{ ",   "}",      "'",    "\"",   "`",
        "\\", "$",  "$(", "${",  "$((", "<<E",   "E",    ">",    "<",      "#",    "[[ ",  "]]",
        "=",  "~",  "*",  "-c ", "sh ", "eval ", "env ", "if ",  "case ",  " in ", "esac", "cd ",
        "f",  "..", "/",  "$'",  "-",   "find ", "rm ",  "git ", "-exec ", "for ", "do ",  "done"};
    uint64_t seed = 6;
    use_permissions(FULL "'rules':[" DENY_CLEAN "]");
    for (size_t round = 0; round < 5000; round++) {
        SCOPED(Buf) text = {0};
        buf_puts(&text, "git clean\n");
        for (size_t left = next_random(&seed, 14); left > 0; left--)
            buf_puts(&text, pieces[next_random(&seed, COUNT(pieces))]);
        if (judge(text.data) != EFFECT_DENY)
            fail_msg("%s", text.data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JUDGED_TEST(a_deny_applies_to_every_part),
        JUDGED_TEST(a_deny_that_could_match_asks_or_in_full_mode_denies),
        JUDGED_TEST(a_force_push_is_told_from_other_pushes),
        JUDGED_TEST(an_allow_needs_every_part_and_nothing_dynamic),
        JUDGED_TEST(sh_is_read_both_ways),
        JUDGED_TEST(an_ask_rule_beats_an_allow),
        JUDGED_TEST(only_a_rule_that_names_a_deletion_covers_it),
        JUDGED_TEST(a_deletion_lists_its_targets),
        JUDGED_TEST(a_proposed_grant_holds_no_free_text),
        JUDGED_TEST(one_grant_covers_up_to_four_parts),
        JUDGED_TEST(a_grant_cannot_be_stretched),
        JUDGED_TEST(no_text_after_a_denied_line_lifts_the_deny),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
