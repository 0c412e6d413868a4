/* How a launch ends, and what it does on a kernel that gives less. */
#include "tests/unit/supervisor/launcher/rig.h"

#include <signal.h>

/* Every process here holds the output open, so the end of the output is the end of them all. */
#define SPRAWL "trap '' TERM HUP; (setsid sh -c 'sleep 600 & sleep 600' &); sleep 600 & "

static void with_each_kernel(void (*check)(void)) {
    check();
    static const char *const without[] = {"namespaces", NULL}; /* the rig keeps it */
    rig.without = without;
    check();
}

static void check_exit(void) {
    script_begin(SPRAWL "exit 7");
    launch_end();
    assert_int_equal(rig.status, 7);
    script_begin("kill -KILL $$");
    launch_end();
    assert_int_equal(rig.status, 128 + SIGKILL);
}

TEST(the_tree_ends_with_the_program) {
    with_each_kernel(check_exit);
    rig.launch.sandbox = false;
    check_exit();
}

static void stop_once_ready(const char *script) {
    script_begin(script);
    await_output("ready");
    link_send_message(rig.link, &(Message){.type = MESSAGE_launch_stop});
    launch_end();
}

static void check_polite_stop(void) {
    stop_once_ready("trap 'exit 5' TERM; echo ready; while :; do sleep 0.05 || :; done");
    assert_int_equal(rig.status, 5);
}

TEST(a_stop_asks_first_and_then_kills) {
    stop_once_ready(SPRAWL "echo ready; wait");
    assert_int_equal(rig.status, 128 + SIGKILL);
    with_each_kernel(check_polite_stop);
}

static void check_launcher_killed(void) {
    script_begin(SPRAWL "echo $TMPDIR >tmpdir; echo ready; wait");
    await_output("ready");
    kill(rig.launcher, SIGKILL);
    await_output(NULL);
    assert_true(WIFSIGNALED(launch_release()));
}

TEST(nothing_outlives_a_killed_launcher) {
    with_each_kernel(check_launcher_killed);
    outside("for i in $(seq 200); do test -e $(dirname $(cat workspace/tmpdir)) || exit 0;"
            " sleep 0.05; done; exit 1");
}

static void lose_supervisor_once_ready(const char *script) {
    script_begin(script);
    await_output("ready");
    link_free(steal(&rig.link));
    await_output(NULL);
    launch_release();
    outside("test ! -e workspace/.mcp.json");
}

/* The write waits for a person's answer, which never comes. */
static void check_supervisor_gone(void) {
    lose_supervisor_once_ready(SPRAWL "(echo {} >.mcp.json) & echo ready; wait");
}

TEST(nothing_outlives_the_supervisor) {
    with_each_kernel(check_supervisor_gone);
    rig.without = LIST("listener"); /* so the file is made, and must be set aside */
    lose_supervisor_once_ready(SPRAWL "echo {} >.mcp.json; echo ready; wait");
}

TEST(each_refused_step_falls_back_to_landlock) {
    outside("mkdir other; echo o >other/a");
    LIST_EACH (feature, LIST("namespaces", "idmap", "loopback", "mounts")) {
        rig.without = LIST(feature);
        inside("echo a >a; echo a >~/a; echo a >$TMPDIR/a; echo $TMPDIR >tmpdir; : >/dev/stdout;"
               "no 'cat ../other/a'; no 'echo x >../other/b'; no 'ls $ROOT/own/state';"
               "grep -q 'Seccomp:.2' /proc/self/status");
        assert_has(&rig.losses, "neither masked nor read-only");
        assert_has(&rig.losses, "no namespaces: cannot");
        outside("test ! -e $(dirname $(cat workspace/tmpdir))");
    }
}

TEST(without_landlock_mounts_still_confine) {
    need_namespaces();
    rig.without = LIST("landlock");
    inside("echo a >a; no 'ls ../own'; no 'test -w /usr'");
    assert_has(&rig.losses, "no Landlock");
}

TEST(with_neither_only_an_open_launch_runs) {
    rig.without = LIST("namespaces", "landlock");
    assert_not_started("\"sandbox\": false");
    rig.launch.sandbox = false;
    inside("test $HOME = $ROOT/home");
    assert_has(&rig.losses, "\"sandbox\" is false");
}

TEST(without_namespaces_own_files_cannot_be_granted) {
    rig.without = LIST("namespaces");
    rig.launch.read = LIST(at("own"));
    assert_not_started("without namespaces");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_tree_ends_with_the_program),
        RIG_TEST(a_stop_asks_first_and_then_kills),
        RIG_TEST(nothing_outlives_a_killed_launcher),
        RIG_TEST(nothing_outlives_the_supervisor),
        RIG_TEST(each_refused_step_falls_back_to_landlock),
        RIG_TEST(without_landlock_mounts_still_confine),
        RIG_TEST(with_neither_only_an_open_launch_runs),
        RIG_TEST(without_namespaces_own_files_cannot_be_granted),
    };
    return rig_run(tests, COUNT(tests));
}
