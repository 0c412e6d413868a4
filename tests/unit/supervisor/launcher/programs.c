/* A server gets its own program, wherever that is installed, and no more. */
#include "supervisor/launcher/plan/program.h"
#include "tests/unit/supervisor/launcher/rig.h"

#define NVM "home/.nvm/versions/node/v22"

/* Its `node` is a shell, so that these tests need no real one. */
static void install_nvm(void) {
    outside("echo secret >home/notes; mkdir -p " NVM "; cd " NVM
            "; mkdir -p bin lib/node_modules/srv;"
            "cp /bin/sh bin/node; ln -s ../lib/node_modules/srv/cli.js bin/srv;"
            "cd lib/node_modules/srv; echo installed >data;"
            "printf '#!/usr/bin/env node\\ncat $(dirname $(readlink -f $0))/data $ROOT/home/notes"
            " 2>/dev/null; test -x $0' >cli.js; chmod +x cli.js");
    rig.path = at(NVM "/bin:" SYSTEM_PATH);
    rig.launch.command = false;
}

static void assert_prints(List argv, const char *expected) {
    launch_begin(argv);
    launch_end();
    assert_succeeded();
    assert_string_equal(buf_text(&rig.output), expected);
}

TEST(a_server_under_nvm) {
    install_nvm();
    assert_prints(LIST("srv"), "installed\n");
    rig.without = LIST("namespaces");
    assert_prints(LIST("srv"), "installed\n");
}

TEST(a_server_in_node_modules) {
    install_nvm();
    outside("mkdir -p app/node_modules; cd app; echo secret >notes; cd node_modules;"
            "mkdir .bin srv dep; echo hoisted >dep/data; ln -s ../srv/cli.js .bin/srv;"
            "printf '#!/usr/bin/env node\\ncd $ROOT/app; cat node_modules/dep/data notes"
            " 2>/dev/null; true' >srv/cli.js; chmod +x srv/cli.js");
    assert_prints(LIST(at("app/node_modules/.bin/srv")), "hoisted\n");
    assert_prints(LIST("node", at("app/node_modules/srv/cli.js")), "hoisted\n");
}

TEST(a_script_in_home_does_not_bring_home) {
    outside(
        "echo secret >home/notes; echo 'cat $ROOT/home/notes 2>/dev/null; echo ran' >home/s.sh");
    rig.launch.command = false;
    assert_prints(LIST("sh", at("home/s.sh")), "ran\n");
}

TEST(a_command_gets_the_toolchains_on_its_path) {
    install_nvm();
    rig.launch.command = true;
    inside("test $(srv) = installed; no 'echo x >$ROOT/" NVM "/bin/node'");
}

TEST(a_link_on_the_path_brings_its_installation) {
    install_nvm();
    outside("mkdir home/bin; ln -s $ROOT/" NVM "/bin/node $ROOT/" NVM "/bin/srv home/bin;"
            "ln -s ../notes home/bin/notes");
    rig.path = at("home/bin:" SYSTEM_PATH);
    rig.launch.command = true;
    inside("test $(srv) = installed; no 'cat $ROOT/home/bin/notes'");
}

TEST(a_missing_program_shows_the_path) {
    launch_begin(LIST("no-such-server"));
    launch_end();
    assert_false(rig.ran);
    assert_has(&rig.problem, "\"no-such-server\"");
    assert_has(&rig.problem, "PATH is " SYSTEM_PATH);
}

TEST(a_missing_interpreter_is_explained) {
    outside("echo '#!/no/such/interpreter' >workspace/srv; chmod +x workspace/srv");
    launch_begin(LIST("./srv"));
    launch_end();
    assert_false(rig.ran);
    assert_has(&rig.problem, "interpreter");
}

TEST(a_servers_files_are_its_package) {
    SCOPED(Strings) files = {0};
    install_nvm();
    outside("echo code >workspace/server.js; echo data >workspace/data.json");
    program_files(LIST("srv"), rig.path, at("workspace"), at("home"), &files);
    program_files(LIST("node", "server.js", "data.json", "."), rig.path, at("workspace"),
                  at("home"), &files);
    LIST_EACH (code, LIST(NVM "/lib/node_modules/srv/data", NVM "/bin/node", "workspace/server.js"))
        assert_true(path_within_any(at(code), strings_list(&files)));
    LIST_EACH (other, LIST("home/notes", "workspace/data.json"))
        assert_false(path_within_any(at(other), strings_list(&files)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_server_under_nvm),
        RIG_TEST(a_server_in_node_modules),
        RIG_TEST(a_script_in_home_does_not_bring_home),
        RIG_TEST(a_command_gets_the_toolchains_on_its_path),
        RIG_TEST(a_link_on_the_path_brings_its_installation),
        RIG_TEST(a_missing_program_shows_the_path),
        RIG_TEST(a_missing_interpreter_is_explained),
        RIG_TEST(a_servers_files_are_its_package),
    };
    return rig_run(tests, COUNT(tests));
}
