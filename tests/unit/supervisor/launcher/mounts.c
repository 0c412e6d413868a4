/* What a sandbox sees, and what it may change. */
#include "tests/unit/supervisor/launcher/rig.h"

#include <sched.h>
#include <sys/mount.h>

TEST(only_allowed_paths_are_there) {
    need_namespaces();
    outside("mkdir shared cache other; echo s >shared/a; echo o >other/a; echo h >home/a;"
            "ln -s ../other/a workspace/link");
    rig.launch.read = LIST(at("shared"));
    rig.launch.write = LIST(at("cache"));
    inside("echo w >a; echo c >../cache/a; test $(cat ../shared/a) = s; echo t >/tmp/a;"
           "no 'echo x >../shared/a'; no 'chmod 600 ../shared/a'; no 'cat link';"
           "for p in $ROOT/other $ROOT/own /etc/shadow /run; do no 'ls $p'; done;"
           "test \"$(ls /var)\" = tmp;"
           "no 'test -w /usr'; no 'test -w /'; no 'test -w /etc/passwd'; echo out >/dev/stdout");
    assert_string_equal(buf_text(&rig.output), "out\n");
    outside("test $(cat workspace/a cache/a shared/a | tr -d '\\n') = wcs");
    inside("no 'ls /tmp/a'");
}

TEST(the_program_has_the_account_and_no_privilege) {
    AUTO_FREE char *uid = xprintf("uid %ju\n", (uintmax_t)rig.launch.uid);
    inside("echo uid $(id -u); cat /proc/self/status; echo fds $(ls /proc/self/fd)");
    assert_has(&rig.output, uid);
    LIST_EACH (line, LIST("CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "Seccomp:\t2",
                          "NoNewPrivs:\t1", "SigBlk:\t0000000000000000", "fds 0 1 2 3\n"))
        assert_has(&rig.output, line);
}

TEST(home_is_private_and_persists) {
    inside("mkdir ~/.cache; echo kept >~/.cache/a");
    inside("test $(cat ~/.cache/a) = kept");
    rig.launch.home = at("own/state/homes/two");
    inside("no 'ls ~/.cache'");
    outside("test -z \"$(ls -A home)\"");
}

TEST(protected_files_are_masked_or_read_only) {
    need_namespaces();
    outside(
        "echo '{\"permissions\": {\"protect\": [\"keys\", \"deep/er/*.pem\"]}}' >own/config.json;"
        "chmod 600 own/config.json; cd workspace; mkdir -p keys deep/er .vscode .git/hooks;"
        "for f in .env .env.local keys/a deep/er/a.pem; do echo secret >$f; done;"
        "for f in .env.example .mcp.json .vscode/tasks.json .git/config deep/er/b; do"
        " echo plain >$f; done; cp -a . ../before");
    inside("no 'grep -r secret .'; grep -q plain .env.example .mcp.json;"
           "for f in .env keys/a deep/er/a.pem .mcp.json .vscode/tasks.json .git/config"
           " .git/hooks/a; do no 'echo x >$f'; done;"
           "for f in .env keys deep deep/er .mcp.json .vscode .git .git/hooks; do"
           " no 'mv $f moved'; done; no 'rm .mcp.json'; no 'ln .mcp.json second';"
           "ln deep/er/b b; rm b");
    outside("diff -r before workspace");
}

TEST(a_protected_link_covers_its_target) {
    need_namespaces();
    outside("cd workspace; mkdir conf; echo secret >conf/env; ln -s conf/env .env;"
            "echo plain >conf/mcp; ln -s conf/mcp .mcp.json; cp -a . ../before");
    inside("no 'grep secret conf/env'; no 'echo x >conf/mcp'; no 'rm .mcp.json'; no 'mv conf c'");
    outside("diff -r before workspace");
}

static void work_in_home(void) {
    rig.launch.workspace = at("home");
    rig.config = at("home/.config/postern/config.json");
    rig.launch.home = at("home/.local/state/postern/homes/one");
    outside("cd home; mkdir -p .local/state/postern/homes .ssh;"
            "echo secret >.ssh/id; echo secret >.local/state/postern/key; echo plain >.bashrc");
}

TEST(home_as_the_workspace) {
    need_namespaces();
    work_in_home();
    rig.launch.own = LIST(rig.config, at("home/.local/state/postern"));
    outside("mkdir -p home/.config/postern; echo '{} // secret' >home/.config/postern/config.json;"
            "chmod 600 home/.config/postern/config.json");
    inside("no 'grep -r secret .'; echo a >notes; echo a >.config/other; echo a >~/cache;"
           "for f in .config .config/postern .local .local/state .local/state/postern .ssh; do"
           " no 'mv $f moved'; done;"
           "for f in .bashrc .config/postern/config.json .ssh/authorized_keys; do"
           " no 'echo x >>$f'; done; no 'echo x >.profile'");
    outside("test -f home/notes -a -f home/cache");
}

TEST(a_missing_config_cannot_be_planted) {
    need_namespaces();
    work_in_home();
    rig.launch.own = LIST(rig.config, at("home/.local/state/postern"));
    rig.launch.command = false;
    inside("no 'mkdir -p .config/postern && echo {} >.config/postern/config.json';"
           "no 'mv .config moved'; no 'mv .config/postern moved'");
    outside("test ! -e home/.config/postern/config.json");
}

TEST(servers_programs_are_read_only) {
    need_namespaces();
    outside("cd workspace; mkdir -p tools/node_modules/a; echo code >tools/server.js");
    rig.programs = LIST(at("workspace/tools/server.js"), at("workspace/tools/node_modules"));
    inside("no 'echo x >tools/server.js'; no 'echo x >tools/node_modules/a/index.js';"
           "no 'mv tools moved'; echo x >tools/other");
}

static bool write_own(const char *file, const char *text) {
    AUTO_CLOSE int fd = open(file, O_WRONLY);
    return fd >= 0 && fd_write_all(fd, str(text), IGNORE_ERROR);
}

/* In a mount namespace that only this launcher has. */
static bool use_scratch_etc_and_run(void) {
    AUTO_FREE char *user = xprintf("%u %u 1", getuid(), getuid());
    AUTO_FREE char *group = xprintf("%u %u 1", getgid(), getgid());
    if (getuid() != 0 &&
        (unshare(CLONE_NEWUSER) < 0 || !write_own("/proc/self/setgroups", "deny") ||
         !write_own("/proc/self/uid_map", user) || !write_own("/proc/self/gid_map", group)))
        return false;
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount(at("etc"), "/etc", NULL, MS_BIND, NULL) == 0 &&
           mount(at("run"), "/run", NULL, MS_BIND, NULL) == 0;
}

TEST(resolv_conf_as_a_link_brings_its_target_alone) {
    need_namespaces();
    outside("mkdir -p etc run/resolve; echo '# stub' >run/resolve/stub.conf;"
            "echo x >run/resolve/neighbour; ln -s ../run/resolve/stub.conf etc/resolv.conf");
    rig.before_exec = use_scratch_etc_and_run;
    rig.launch.network = true;
    inside("grep -q stub /etc/resolv.conf; test \"$(ls /run/resolve)\" = stub.conf");
    rig.without = LIST("namespaces");
    inside("grep -q stub /etc/resolv.conf; no 'cat /run/resolve/neighbour'");
}

TEST(a_write_grant_of_a_system_folder_only_reads) {
    need_namespaces();
    outside("mkdir etc run; echo plain >etc/motd; echo secret >etc/shadow");
    rig.before_exec = use_scratch_etc_and_run;
    rig.launch.write = LIST("/etc");
    rig.launch.own = LIST(rig.config, at("own/state"), GUARDRAILS_PATH);
    inside("grep -q plain /etc/motd; no 'grep secret /etc/shadow'; no 'test -w /etc'");
    outside("test ! -e etc/postern");
    rig.launch.write = LIST("/sys");
    assert_not_started("only for reading");
}

TEST(a_granted_repository_keeps_its_hooks) {
    need_namespaces();
    outside("git init -q repository; mkdir repository/part");
    rig.launch.workspace = at("repository/part");
    rig.launch.write = LIST(at("repository"));
    inside("echo a >a; git add a; no 'echo true >../.git/hooks/pre-commit'; no 'git config a.b c'");
}

TEST(a_link_that_a_run_could_plant_grants_nothing) {
    outside("mkdir other; echo x >other/a; ln -s ../other workspace/data");
    rig.path = at("workspace/data:" SYSTEM_PATH);
    inside("no 'cat data/a'");
    rig.launch.read = LIST(at("workspace/data"));
    assert_not_started("a link that sandboxes can change");
}

TEST(a_workspace_in_a_protected_folder_is_refused) {
    outside("mkdir -p home/.ssh/project");
    rig.launch.workspace = at("home/.ssh/project");
    assert_not_started("protected folder");
}

TEST(a_closed_folder_cannot_hide_protected_files) {
    if (rig.launch.for_root)
        skip(); /* no folder is closed to root */
    outside("mkdir -p workspace/.git/hooks; chmod 0 workspace/.git");
    assert_not_started("chmod");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_allowed_paths_are_there),
        RIG_TEST(the_program_has_the_account_and_no_privilege),
        RIG_TEST(home_is_private_and_persists),
        RIG_TEST(protected_files_are_masked_or_read_only),
        RIG_TEST(a_protected_link_covers_its_target),
        RIG_TEST(home_as_the_workspace),
        RIG_TEST(a_missing_config_cannot_be_planted),
        RIG_TEST(servers_programs_are_read_only),
        RIG_TEST(resolv_conf_as_a_link_brings_its_target_alone),
        RIG_TEST(a_write_grant_of_a_system_folder_only_reads),
        RIG_TEST(a_granted_repository_keeps_its_hooks),
        RIG_TEST(a_link_that_a_run_could_plant_grants_nothing),
        RIG_TEST(a_workspace_in_a_protected_folder_is_refused),
        RIG_TEST(a_closed_folder_cannot_hide_protected_files),
    };
    return rig_run(tests, COUNT(tests));
}
