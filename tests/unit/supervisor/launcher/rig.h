/*
 * Plays the supervisor to the real postern-launcher, in a scratch folder that holds `workspace`,
 * `home` and `own` (Postern's config and state). Scripts find that folder in $ROOT.
 */
#pragma once

#include "protocol/base/file.h"
#include "protocol/config/protect.h"
#include "protocol/confine/confine.h"
#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/probe.h"
#include "supervisor/launcher/plan/trace.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define PATIENCE_MS 60000
#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"

typedef enum Who {
    WHO_SELF,
    WHO_ROOTLESS, /* root's stand-in for an ordinary user: the launcher starts as `nobody` */
    WHO_SERVED,   /* the launcher is root, and `nobody` asked */
} Who;

typedef struct Rig {
    Who who;
    char *root;
    Strings kept; /* freed with the rig */
    Message_launch launch;
    const char *config, *path;
    List programs;             /* the servers' */
    List without;              /* features that the kernel seems to lack */
    bool (*before_exec)(void); /* in the launcher's process */

    pid_t launcher;
    Link *link;
    int output_fd;
    bool ran, refused;
    int status;
    Buf output, problem, losses, changed, set_aside; /* lists have a line for each entry */
} Rig;

static Rig rig;

/* A path in the scratch folder. */
static UNUSED const char *at(const char *name) {
    strings_add_owned(&rig.kept, path_join(rig.root, name));
    return rig.kept.data[rig.kept.count - 1];
}

static UNUSED void assert_has(const Buf *text, const char *part) {
    if (!strstr(buf_text(text), part))
        fail_msg("no \"%s\" in \"%s\"", part, buf_text(text));
}

static void rig_become_nobody(void) {
    if (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0)
        _exit(126);
}

/* Runs a script that must succeed, in the scratch folder, as the account and with no sandbox. */
static void outside(const char *script) {
    int status;
    pid_t shell = fork();
    if (shell == 0) {
        char *env[] = {"PATH=" SYSTEM_PATH, xprintf("ROOT=%s", rig.root),
                       xprintf("HOME=%s/home", rig.root), NULL};
        if (rig.who != WHO_SELF)
            rig_become_nobody();
        if (chdir(rig.root) == 0)
            execle("/bin/sh", "sh", "-ec", script, NULL, env);
        _exit(126);
    }
    if (waitpid(shell, &status, 0) != shell || status != 0)
        fail_msg("failed outside the sandbox: %s", script);
}

/* `nobody` may not reach the build folder, so it gets copies. */
static char rig_copies[] = "/var/tmp/postern-test-XXXXXX";

static bool rig_make_copies(void) {
    bool ok = mkdtemp(rig_copies) && chmod(rig_copies, 0755) == 0;
    LIST_EACH (name, LIST("../bin/postern-launcher", "../bin/postern-monitor")) {
        AUTO_FREE char *path = executable_path(name);
        SCOPED(Buf) bytes = {0};
        ok = ok && file_read(path, 512 * MIB, &bytes, IGNORE_ERROR) &&
             file_create(rig_copies, path_name(name), buf_str(&bytes), 0755, IGNORE_ERROR);
    }
    return ok;
}

static _Noreturn void rig_exec_launcher(int link) {
    int launcher = open(rig.who == WHO_ROOTLESS ? path_join(rig_copies, "postern-launcher")
                                                : executable_path("../bin/postern-launcher"),
                        O_PATH);
    int wrapper = open(executable_path("launcher-without"), O_PATH | O_CLOEXEC);
    Strings argv = {0};
    strings_add(&argv, "launcher-without");
    strings_add_all(&argv, rig.without);
    strings_add(&argv, "--");
    strings_add_owned(&argv, xprintf("/proc/self/fd/%d", fcntl(launcher, F_DUPFD, 64)));
    strings_add(&argv, "--child");
    wrapper = fcntl(wrapper, F_DUPFD_CLOEXEC, 64);
    if (rig.before_exec && !rig.before_exec())
        _exit(126);
    if (rig.who == WHO_ROOTLESS)
        rig_become_nobody();
    if (dup2(fcntl(link, F_DUPFD_CLOEXEC, 64), CHILD_LINK_FD) >= 0)
        fexecve(wrapper, (char *const *)strings_list(&argv), (char *[]){NULL});
    _exit(126);
}

static Config *rig_configure(WorkspaceContext *ctx) {
    Error error;
    *ctx = (WorkspaceContext){xstrdup(rig.launch.workspace), xstrdup("user"),
                              xstrdup(rig.launch.user_home)};
    strings_add_all(&ctx->own, rig.launch.own ? rig.launch.own : LIST(rig.config, at("own/state")));
    strings_add_all(&ctx->programs, rig.programs);
    AUTO(ConfigFile) *file = config_file_load(rig.config, true, &error);
    Config *config = file ? config_new(file, ctx->workspace, ctx->home, &error) : NULL;
    if (!config)
        fail_msg("%s", error.text);
    return config;
}

static void launch_begin(List argv) {
    AUTO_FREE char *path = xprintf("PATH=%s", rig.path);
    AUTO_FREE char *root = xprintf("ROOT=%s", rig.root);
    AUTO_FREE char *journal = xprintf("%s/journal", rig.root);
    WorkspaceContext ctx;
    int ends[2], output[2];
    AUTO(Config) *config = rig_configure(&ctx);
    if (mkdir(journal, 0700) == 0 && rig.who != WHO_SELF)
        assert_int_equal(chown(journal, NOBODY, NOBODY), 0);
    assert_true(link_pair(ends, IGNORE_ERROR));
    assert_int_equal(pipe2(output, O_CLOEXEC), 0);
    assert_true(rig.who != WHO_ROOTLESS || fchown(output[0], NOBODY, NOBODY) == 0);
    if ((rig.launcher = fork()) == 0)
        rig_exec_launcher(ends[1]);
    close(ends[1]);
    rig.link = link_new(ends[0], ROLE_SUPERVISOR, ROLE_LAUNCHER, NULL);
    rig.output_fd = output[0];

    SCOPED(Buf) shared = {0};
    config_share(config, &shared);
    link_send(rig.link, configure, .config = buf_str(&shared), .workspace = ctx.workspace,
              .home = ctx.home, .own = strings_list(&ctx.own));
    Message message = {.type = MESSAGE_launch, .launch = rig.launch};
    Message_launch *launch = &message.launch;
    List env = LIST(path, root);
    launch->argv = argv;
    launch->journal = journal;
    launch->undo_bytes = 64 * MIB;
    launch->undo_keep_ms = UINT32_MAX;
    launch->env = env;
    launch->cwd = launch->cwd ? launch->cwd : launch->workspace;
    launch->own = strings_list(&ctx.own);
    launch->programs = strings_list(&ctx.programs);
    launch->protect = strings_list(&config->protect);
    launch->guardrails = strings_list(&config->guardrail_files);
    launch->allow_env_files = config->allow_env_files;
    launch->in = open("/dev/null", O_RDONLY | O_CLOEXEC);
    launch->out = output[1];
    launch->err = fcntl(output[1], F_DUPFD_CLOEXEC, 0);
    assert_true(link_send_message(rig.link, &message));
    assert_true(link_drain(rig.link, PATIENCE_MS, IGNORE_ERROR));
    workspace_context_clear(&ctx);
    Buf *results[] = {&rig.output, &rig.problem, &rig.losses, &rig.changed, &rig.set_aside};
    for (size_t i = 0; i < COUNT(results); i++)
        buf_clear(results[i]);
}

/* Reads until the output has `word` or, for NULL, until no process can write any more. */
static void await_output(const char *word) {
    while (!word || !strstr(buf_text(&rig.output), word)) {
        assert_int_equal(poll(&(struct pollfd){rig.output_fd, POLLIN, 0}, 1, PATIENCE_MS), 1);
        ssize_t got = read(rig.output_fd, buf_reserve(&rig.output, 4 * KIB), 4 * KIB);
        buf_resize(&rig.output, rig.output.len + (size_t)MAX(got, 0));
        if (got <= 0)
            break;
    }
    assert_has(&rig.output, word ? word : "");
}

static void rig_put_lines(Buf *out, List lines) {
    LIST_EACH (line, lines)
        buf_printf(out, "%s\n", line + (path_within(line, rig.root) ? strlen(rig.root) + 1 : 0));
}

/* Returns the launcher's own wait status. */
static int launch_release(void) {
    int status;
    link_free(steal(&rig.link));
    close_fd(&rig.output_fd);
    assert_int_equal(waitpid(rig.launcher, &status, 0), rig.launcher);
    return status;
}

/* Reads the output meanwhile, so that the program never waits on it. */
static const Message *rig_next_message(Error *error) {
    struct pollfd waiting[] = {{link_fd(rig.link), POLLIN, 0}, {rig.output_fd, POLLIN, 0}};
    const Message *message;
    while (!(message = link_wait(rig.link, 0, error)) && error->code == ERROR_TIMED_OUT &&
           poll(waiting, COUNT(waiting), PATIENCE_MS) > 0) {
        if (!waiting[1].revents)
            continue;
        const ssize_t got = read(rig.output_fd, buf_reserve(&rig.output, 4 * KIB), 4 * KIB);
        buf_resize(&rig.output, rig.output.len + (size_t)MAX(got, 0));
        if (got <= 0)
            waiting[1].fd = -1;
    }
    return message;
}

/* Nobody is there to allow what the launch asks for. */
static void launch_end(void) {
    Error error;
    const Message *message;
    VEC(int) listeners = {0};
    while ((message = rig_next_message(&error)) && message->type != MESSAGE_process_ended) {
        if (message->type == MESSAGE_egress_listener) /* or it would close with its message */
            vec_push(&listeners, fcntl(message->egress_listener.listener, F_DUPFD_CLOEXEC, 0));
        if (message->type == MESSAGE_launched)
            rig_put_lines(&rig.losses, message->launched.losses);
        if (message->type == MESSAGE_boundary_ask)
            link_send(rig.link, boundary_answer, .id = message->boundary_ask.id);
    }
    VEC_EACH (listener, &listeners)
        close(*listener);
    vec_clear(&listeners);
    if (!message) {
        fail_msg("%s", error.text);
        return;
    }
    await_output(NULL);
    const Message_process_ended *ended = &message->process_ended;
    rig.ran = ended->ran;
    rig.refused = ended->refused;
    rig.status = (int)ended->status;
    buf_puts(&rig.problem, ended->problem);
    rig_put_lines(&rig.changed, ended->changed);
    rig_put_lines(&rig.set_aside, ended->set_aside);
    assert_int_equal(launch_release(), 0);
}

/* The script stops at its first failure. `no COMMAND` fails unless the command does. */
static void script_begin(const char *script) {
    AUTO_FREE char *whole = xprintf(
        "no() { if (eval \"$1\") 2>/dev/null; then echo \"worked: $1\"; exit 1; fi; }\n%s", script);
    launch_begin(LIST("/bin/sh", "-ec", whole));
}

static UNUSED void assert_succeeded(void) {
    if (!rig.ran || rig.status != 0 || rig.problem.len)
        fail_msg("status %d: %s%s", rig.status, buf_text(&rig.problem), buf_text(&rig.output));
}

/* Runs a script that must succeed, in the sandbox. */
static UNUSED void inside(const char *script) {
    script_begin(script);
    launch_end();
    assert_succeeded();
}

static UNUSED void assert_not_started(const char *reason) {
    script_begin("echo started");
    launch_end();
    assert_false(rig.ran);
    assert_int_equal(rig.output.len, 0);
    assert_has(&rig.problem, reason);
}

static UNUSED void need_namespaces(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        Probe probe;
        if (rig.who == WHO_ROOTLESS)
            rig_become_nobody();
        probe_run(&probe, getuid(), getgid());
        _exit(!probe.namespaces);
    }
    if (waitpid(child, &status, 0) != child || status != 0)
        skip();
}

static int rig_set_up(void **state UNUSED) {
    char folder[] = "/tmp/postern-test-XXXXXX";
    const bool self = rig.who == WHO_SELF;
    if (!mkdtemp(folder) || (!self && chown(folder, NOBODY, NOBODY) < 0))
        return -1;
    rig = (Rig){.who = rig.who, .root = realpath(folder, NULL), .path = SYSTEM_PATH};
    rig.config = at("own/config.json");
    rig.launch = (Message_launch){.uid = self ? getuid() : NOBODY,
                                  .gid = self ? getgid() : NOBODY,
                                  .for_root = self && getuid() == 0,
                                  .user_home = at("home"),
                                  .home = at("own/state/homes/one"),
                                  .workspace = at("workspace"),
                                  .command = true,
                                  .sandbox = true};
    outside("mkdir -p workspace home own/state/homes");
    return 0;
}

static int rig_tear_down(void **state UNUSED) {
    Buf *results[] = {&rig.output, &rig.problem, &rig.losses, &rig.changed, &rig.set_aside};
    for (size_t i = 0; i < COUNT(results); i++)
        buf_clear(results[i]);
    if (rig.link)
        launch_release();
    const Who who = rig.who;
    rig.who = WHO_SELF;
    outside("chmod -R u+rwX . && rm -rf \"$ROOT\"");
    rig.who = who;
    strings_clear(&rig.kept);
    free(rig.root);
    return 0;
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* Root runs each test three times, once for each way that a launcher comes by its account. */
static int rig_run(const struct CMUnitTest *tests, size_t count) {
    static const char *const names[] = {"as this user", "rootless", "root, for another user"};
    int failed = getuid() == 0 && !rig_make_copies();
    for (Who who = WHO_SELF; who <= (getuid() == 0 ? WHO_SERVED : WHO_SELF); who++) {
        rig.who = who;
        print_message("%s\n", names[who]);
        failed += _cmocka_run_group_tests(names[who], tests, count, NULL, NULL);
    }
    if (getuid() == 0)
        folder_remove(rig_copies);
    return failed;
}
