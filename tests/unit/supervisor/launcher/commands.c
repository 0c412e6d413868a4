/* What the launcher checks before and after a command. */
#include "protocol/ipc/evidence.h"
#include "tests/unit/supervisor/launcher/rig.h"

static const char *evidence_of(const char *name) {
    SCOPED(Evidence) evidence = {xstrdup(at(name)), realpath(at(name), NULL)};
    SCOPED(Buf) content = {0};
    if (evidence.real_path)
        assert_true(file_read(evidence.real_path, MIB, &content, IGNORE_ERROR));
    evidence.sha256 = digest_of(buf_str(&content));
    strings_add_owned(&rig.kept, evidence_encode(&evidence));
    return rig.kept.data[rig.kept.count - 1];
}

#define REVIEWED "rm -rf workspace/*; cd workspace; echo one >a; cp a twin; ln -s a link"

TEST(changed_evidence_refuses_the_run) {
    static const char *const changes[][2] = {
        {"echo two >a", "a has changed"},
        {"rm a", "a was deleted"},
        {"ln -sf twin link", "link leads to another file"},
        {"echo new >absent", "absent was created"},
        {"rm a; mkfifo a", "a has changed"},
        {"ln -s $ROOT/home absent", "absent was created"},
    };
    outside(REVIEWED);
    rig.launch.evidence = LIST(evidence_of("workspace/a"), evidence_of("workspace/link"),
                               evidence_of("workspace/absent"));
    for (size_t i = 0; i < COUNT(changes); i++) {
        AUTO_FREE char *script = xprintf(REVIEWED "; %s", changes[i][0]);
        outside(script);
        assert_not_started(changes[i][1]);
        assert_true(rig.refused);
        assert_has(&rig.problem, "submit the command again");
    }
    outside(REVIEWED);
    inside("echo two >twin");
    assert_int_equal(rig.changed.len, 0);
    inside("echo two >a; echo new >absent");
    assert_string_equal(buf_text(&rig.changed), "workspace/a\nworkspace/link\nworkspace/absent\n");
}

TEST(malformed_evidence_refuses_the_run) {
    rig.launch.evidence = LIST("nonsense");
    assert_not_started("malformed");
}

static const List without_monitor = LIST("listener");

static void assert_set_aside(const char *script, const char *name) {
    AUTO_FREE char *line = xprintf("workspace/%s\n", name);
    AUTO_FREE char *check =
        xprintf("cd workspace; chmod -R u+rwX .; test ! -e %s; ls -d %s.set-aside-* >/dev/null;"
                "cd ..; rm -rf workspace; mkdir workspace",
                name, name);
    rig.without = without_monitor;
    inside(script);
    assert_string_equal(buf_text(&rig.set_aside), line);
    outside(check);
}

TEST(new_protected_files_are_set_aside) {
    assert_set_aside("echo {} >.mcp.json", ".mcp.json");
    assert_set_aside("echo true >.envrc", ".envrc");
    assert_set_aside("mkdir .vscode; echo {} >.vscode/tasks.json; chmod 0 .vscode",
                     ".vscode/tasks.json");
    assert_set_aside("mkdir other; echo {} >other/tasks.json; ln -s other .vscode", ".vscode");
    assert_set_aside("echo 'gitdir: elsewhere' >.git", ".git");
    assert_set_aside("git init -q; echo true >.git/hooks/pre-commit", ".git/hooks");
    assert_set_aside("git init -q; git config core.fsmonitor true", ".git/config");
    outside("git init -q workspace");
    assert_set_aside("echo ../other >.git/commondir", ".git/commondir");
}

TEST(new_files_that_match_a_wildcard_are_set_aside) {
    assert_set_aside("mkdir -p .opencode/plugins; echo x >.opencode/plugins/a.js",
                     ".opencode/plugins");
    assert_set_aside("mkdir -p .opencode/tool; chmod 0 .opencode", ".opencode/tool");
    assert_set_aside("mkdir -p other/tool; ln -s other .opencode", ".opencode");
    outside("git init -q workspace");
    assert_set_aside("mkdir -p .git/worktrees/a; echo ../../../x >.git/worktrees/a/commondir",
                     ".git/worktrees/a/commondir");
    outside("git init -q workspace");
    assert_set_aside(
        "mkdir -p .git/modules/lib/hooks; echo true >.git/modules/lib/hooks/post-merge",
        ".git/modules/lib/hooks");
}

TEST(ordinary_new_files_stay) {
    rig.without = without_monitor;
    outside("cd workspace; mkdir -p conf/plugins; ln -s conf .opencode");
    inside("git init -q; git remote add origin ../elsewhere; echo A=1 >.env; echo A=1 >.env.local; "
           "echo A= >.env.example;"
           "mkdir .vscode; echo {} >.vscode/extensions.json");
    assert_string_equal(buf_text(&rig.set_aside), "");
}

TEST(a_new_worktree_or_submodule_stays_whole) {
    rig.without = without_monitor;
    need_namespaces();
    outside("git config --global user.name A; git config --global user.email a@example.com;"
            "git init -q lib; git -C lib commit -qm one --allow-empty; cd workspace; git init -q;"
            "git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm one;"
            "rm -rf lib .git/modules");
    rig.launch.read = LIST(at("lib"));
    inside("git worktree add -q tree; git -c protocol.file.allow=always submodule -q update");
    assert_string_equal(buf_text(&rig.set_aside), "");
    outside("git -C workspace/tree log -1 >/dev/null; git -C workspace/lib log -1 >/dev/null");
}

TEST(git_stages_nothing_that_is_masked_or_that_the_user_ignores) {
    need_namespaces();
    outside("git config --global user.name A; git config --global user.email a@example.com;"
            "git config --global core.excludesFile '~/ignores'; echo '*.swp' >home/ignores;"
            "cd workspace; git init -q; mkdir .aws; echo secret >.env; echo secret >.aws/config;"
            "git add .; git commit -qm one; echo secret >.env.local; echo newer >.env");
    inside("echo a >a; echo a >a.swp; git add .; git commit -qam two; find . >/dev/null;"
           "git status >/dev/null");
    outside("cd workspace; test \"$(git diff --name-only HEAD~ HEAD)\" = a; grep -q newer .env");
}

TEST(a_file_that_a_run_names_as_ignores_is_not_shown) {
    outside("echo secret >home/notes; git config --global include.path $ROOT/workspace/more;"
            "git config --file workspace/more core.excludesFile '~/notes'");
    inside("no 'grep -r secret $(dirname $GIT_CONFIG_SYSTEM)'");
}

TEST(a_forged_worktree_link_grants_nothing) {
    outside("git init -q other; cd other;"
            "git -c user.name=A -c user.email=a@example.com commit -qm one --allow-empty;"
            "git worktree add -q ../tree; cp ../tree/.git ../workspace/.git");
    inside("no 'cat $ROOT/other/.git/HEAD'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(changed_evidence_refuses_the_run),
        RIG_TEST(malformed_evidence_refuses_the_run),
        RIG_TEST(new_protected_files_are_set_aside),
        RIG_TEST(new_files_that_match_a_wildcard_are_set_aside),
        RIG_TEST(ordinary_new_files_stay),
        RIG_TEST(a_new_worktree_or_submodule_stays_whole),
        RIG_TEST(git_stages_nothing_that_is_masked_or_that_the_user_ignores),
        RIG_TEST(a_file_that_a_run_names_as_ignores_is_not_shown),
        RIG_TEST(a_forged_worktree_link_grants_nothing),
    };
    return rig_run(tests, COUNT(tests));
}
