/* Protected paths. These are judged as text: none is opened. */
#include "protocol/config/protect.h"
#include "tests/unit/protocol/config/scratch.h"

#define WORK "/home/u/app"

static Protections *protect(const char *json, const char *folder) {
    AUTO(Config) *config = load(json);
    WorkspaceContext ctx;
    workspace_context_init(&ctx, &(Message_configure){.workspace = folder,
                                                      .user = "u",
                                                      .home = "/home/u",
                                                      .own = LIST("/home/u/.local/state/postern"),
                                                      .programs = LIST(WORK "/tools/s[1].js")});
    Protections *protections = protections_new(config, &ctx);
    workspace_context_clear(&ctx);
    return protections;
}

typedef enum Reach {
    UNREADABLE,
    UNWRITABLE,
    UNMOVABLE,
    FREE,
} Reach;

static void assert_reach(const Protections *protections, Reach expected, List paths) {
    LIST_EACH (path, paths) {
        bool read = !protections_check(protections, path, false, false);
        bool write = !protections_check(protections, path, true, false);
        bool move = !protections_check(protections, path, true, true);
        if (read != (expected > UNREADABLE) || write != (expected > UNWRITABLE) ||
            move != (expected > UNMOVABLE))
            fail_msg("%s: read %d, write %d, move %d", path, read, write, move);
    }
}

TEST(the_built_in_limits) {
    AUTO(Protections) *limits = protect("{}", WORK);
    assert_reach(limits, UNREADABLE,
                 LIST("/home/u/.ssh", "/home/u/.ssh/id", "/root/.ssh/id", "/home/u/.npmrc",
                      "/home/u/.docker/config.json", "/etc/shadow", "/etc/shadow-",
                      "/proc/12/environ", "/proc/12/task/13/environ", (WORK "/.env"),
                      (WORK "/a/b/.env.local"), "/srv/.env", "/home/u/.local/state/postern/a.db"));
    assert_reach(limits, UNWRITABLE,
                 LIST("/etc/passwd", "/usr/bin/env", "/usr/lib64/x", "/proc/sys/x", "/dev/tty1",
                      "/home/u/.bashrc", WORK "/a/.zshrc", WORK "/.git", WORK "/.git/config",
                      WORK "/.git/hooks/pre-commit", WORK "/a/b/.git/hooks", WORK "/.GIT/config",
                      WORK "/.git/modules/a/modules/b/hooks/x", WORK "/.mcp.json",
                      WORK "/a/.vscode/tasks.json", "/home/u/.claude/settings.json",
                      "/home/u/.gitconfig", WORK "/tools/s[1].js"));
    assert_reach(limits, UNMOVABLE,
                 LIST("/", "/home", "/home/u", "/home/u/.config", "/home/u/.local/state", WORK,
                      WORK "/tools", WORK "/.vscode", WORK "/a/.claude", "/usr"));
    assert_reach(limits, FREE,
                 LIST(WORK "/src", WORK "/src/a.c", WORK "/.npmrc", WORK "/.env.example",
                      WORK "/a/.env.local.sample", WORK "/.env.template", WORK "/.environment",
                      WORK "/.git/index", WORK "/.git/refs/heads/config", WORK "/.gitignore",
                      WORK "/config", WORK "/hooks/x", WORK "/bin/x", WORK "/tools/s1.js",
                      WORK "/.vscode/extensions.json", "/home/u/.sshx", "/etcetera", "/dev/null",
                      "/dev/shm/x"));
}

TEST(the_limit_is_named) {
    AUTO(Protections) *limits = protect("{'permissions': {'protect': ['*.pem']}}", WORK);
    assert_string_equal(protections_check(limits, "/home/u/.kube/config", false, false),
                        "credentials (~/.kube)");
    assert_string_equal(protections_check(limits, WORK "/a.pem", true, true),
                        "permissions.protect (*.pem)");
}

TEST(a_workspace_may_live_in_many_places) {
    LIST_EACH (folder, LIST("/root/app", "/var/lib/jenkins/w", "/srv/app", "/opt/app", "/tmp/x",
                            "/usr/src/app", "/usr/app", "/var/www", "/run/media/u/d", "/home/u",
                            "/home/u/app/.claude/worktrees/x")) {
        AUTO(Protections) *limits = protect("{}", folder);
        AUTO_FREE char *file = xprintf("%s/src/a.c", folder);
        AUTO_FREE char *hook = xprintf("%s/.git/hooks/x", folder);
        assert_reach(limits, FREE, LIST(file));
        assert_reach(limits, UNWRITABLE, LIST(hook));
        assert_reach(limits, UNREADABLE, LIST("/home/u/.npmrc"));
    }
    AUTO(Protections) *inside = protect("{}", "/home/u/.ssh");
    assert_reach(inside, UNREADABLE, LIST("/home/u/.ssh/id"));
}

TEST(configured_patterns) {
    AUTO(Protections) *limits =
        protect("{'permissions': {'protect': ['*.pem', 'app', 'keys/', './top', 'conf/prod.*', "
                "'a/**/z', 'vault/**', '~/notes', '/srv/k', '.env.example']}}",
                WORK);
    assert_reach(limits, UNREADABLE,
                 LIST(WORK "/x.pem", WORK "/d/.x.pem", WORK "/d/keys/k", WORK "/top", WORK "/app",
                      WORK "/conf/prod.json", WORK "/a/z", WORK "/a/b/c/z/f", WORK "/vault/v",
                      "/home/u/notes/n", "/srv/k", WORK "/.env.example"));
    assert_reach(limits, UNMOVABLE, LIST(WORK "/conf", WORK "/a", "/srv"));
    assert_reach(limits, FREE,
                 LIST(WORK "/x.pem2", WORK "/d", WORK "/d/top", WORK "/d/conf/prod.json",
                      WORK "/a/b", WORK "/Keys"));
}

TEST(only_the_env_default_can_be_lifted) {
    AUTO(Protections) *limits =
        protect("{'permissions': {'allowEnvFiles': true, 'protect': ['.env.prod']}}", WORK);
    assert_reach(limits, FREE, LIST(WORK "/.env", WORK "/.env.local"));
    assert_reach(limits, UNREADABLE, LIST(WORK "/.env.prod", "/home/u/.ssh"));
}

TEST(mounts_are_globs_of_fixed_depth) {
    AUTO(Protections) *limits =
        protect("{'permissions': {'protect': ['*.pem', '**/k/**']}}", "/w/[a]*");
    SCOPED(Strings) hidden = {0};
    SCOPED(Strings) readonly = {0};
    protections_mounts(limits, &hidden, &readonly);
    LIST_EACH (glob, LIST("/w/\\[a]\\*/.aws", "/home/u/.env.*", "!/home/u/.env*.example",
                          "/w/\\[a]\\*/*.pem", "/w/\\[a]\\*/k", "/home/u/.ssh", "/home/u/.npmrc",
                          "/etc/shadow*", "/home/u/.local/state/postern"))
        assert_true(list_has(strings_list(&hidden), glob));
    LIST_EACH (glob, LIST("/w/\\[a]\\*/.git/hooks", "/w/\\[a]\\*/.git/config", "/home/u/.bashrc",
                          "/etc", (WORK "/tools/s\\[1].js")))
        assert_true(list_has(strings_list(&readonly), glob));
    LIST_EACH (glob, LIST("/w/\\[a]\\*/.git", "/dev", "/proc"))
        assert_false(list_has(strings_list(&readonly), glob));
    LIST_EACH (glob, LIST("/w/\\[a]\\*/.npmrc", "/w/\\[a]\\*/.env"))
        assert_false(list_has(strings_list(&hidden), glob));
    strings_add_all(&hidden, strings_list(&readonly));
    LIST_EACH (glob, strings_list(&hidden))
        assert_true(glob[glob[0] == '!'] == '/' && !strstr(glob, "**") && !strstr(glob, "//"));
}

TEST(no_workspace_gives_no_workspace_mounts) {
    AUTO(Protections) *limits = protect("{'permissions': {'protect': ['a/b', 'c']}}", "");
    SCOPED(Strings) hidden = {0};
    SCOPED(Strings) readonly = {0};
    protections_mounts(limits, &hidden, &readonly);
    LIST_EACH (glob, strings_list(&hidden))
        assert_true(strstr(glob, "/home/u/") || starts_with(glob, "/etc/"));
    assert_reach(limits, UNREADABLE, LIST("/srv/c", "/srv/.env"));
    assert_reach(limits, FREE, LIST("/a/b"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_built_in_limits),
        SCRATCH_TEST(the_limit_is_named),
        SCRATCH_TEST(a_workspace_may_live_in_many_places),
        SCRATCH_TEST(configured_patterns),
        SCRATCH_TEST(only_the_env_default_can_be_lifted),
        SCRATCH_TEST(mounts_are_globs_of_fixed_depth),
        SCRATCH_TEST(no_workspace_gives_no_workspace_mounts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
