#include "supervisor/launcher/enforce/programs.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/confine/landlock.h"
#include "supervisor/launcher/enforce/agent_env.h"
#include "supervisor/launcher/enforce/handed_calls.h"
#include "supervisor/launcher/enforce/process_tree.h"
#include "supervisor/launcher/enforce/recheck.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The last parts of a pipeline or a substitution get this long, before they count as left running.
 */
#define STRAGGLER_MS 20
#define LOOK_AGAIN_MS 5
#define MARK_FAILED 'F'
#define MARK_REFUSED 'R'

typedef struct ProgramTree {
    uint64_t id;
    pid_t program;
    TreeMark mark; /* zeroed for a program that has the sandbox to itself */
    bool is_server, may_leave;
    bool exited, by_itself;
    int status;
    uint64_t exited_ms;
    bool stopped;    /* it was sent SIGTERM */
    bool awaits_all; /* and the rest of it may take its time, even once the program has exited */
    bool killed, reported;
} ProgramTree;

static VEC(ProgramTree) trees;
static pid_t monitor; /* if that is a child */

/* All that a program's process needs from the heap. Up to exec it may share the init process's
 * memory, where a kill in the middle of malloc() would leave that broken. */
typedef struct Start {
    Plan plan;
    Sandbox sandbox;
    const char *program;
    Strings argv, env;
    Strings as_script; /* the arguments for a program that the kernel cannot run */
} Start;

static void start_clear(Start *start) {
    strings_clear(&start->argv);
    strings_clear(&start->env);
    strings_clear(&start->as_script);
}
DEFINE_SCOPED(Start, start_clear)

static void start_prepare(Start *start, const Sandbox *shared, const LaunchSpec *launch) {
    *start = (Start){*shared->plan, *shared, shared->plan->program};
    start->plan.launch = launch;
    start->sandbox.plan = &start->plan;
    sandbox_environment(&start->sandbox, &start->env);
    if (launch->agent) {
        agent_env_argv(&start->sandbox, &start->argv);
        start->program = start->argv.data[0];
    } else {
        strings_add_all(&start->argv, launch->argv);
    }
    strings_add_all(&start->as_script, LIST("/bin/sh", start->program));
    strings_add_all(&start->as_script, strings_list(&start->argv) + 1);
}

static _Noreturn void give_up(int failure, char mark, const Error *error) {
    const struct iovec report[] = {{&mark, 1}, {(void *)error->text, strlen(error->text)}};
    (void)!writev(failure, report, COUNT(report));
    _exit(1);
}

static _Noreturn void run_program(const Start *start, const TreeMark *mark, int failure) {
    const Sandbox *sandbox = &start->sandbox;
    const LaunchSpec *launch = start->plan.launch;
    Error error = {"cannot give the program its streams"};
    if (dup2(launch->in, 0) < 0 || dup2(launch->out, 1) < 0 || dup2(launch->err, 2) < 0 ||
        (mark->value && !tree_mark_take(mark, sandbox->kind != SANDBOX_OPEN, &error)) ||
        !sandbox_enter(sandbox, &error))
        give_up(failure, MARK_FAILED, &error);
    if (list_count(launch->evidence) && !recheck_before_start(launch->evidence, &error))
        give_up(failure, MARK_REFUSED, &error);
    exec_unseen(start->program, strings_list(&start->argv), start->env.data);
    if (errno == ENOEXEC)
        exec_unseen(start->as_script.data[0], strings_list(&start->as_script), start->env.data);
    if (launch->agent)
        error_errno(&error, "cannot run %s in the sandbox", start->program);
    else if ((errno == ENOENT || errno == EACCES) && sandbox->kind != SANDBOX_OPEN)
        error_errno(&error,
                    "cannot run %s (if it, its link's target or its interpreter lies outside the "
                    "sandbox, add that folder to sandbox.read)",
                    start->program);
    else
        error_errno(&error, "cannot run %s", start->program);
    give_up(failure, MARK_FAILED, &error);
}

/* Copying the init process's memory is a tenth of a short command's time. Only the check of
 * evidence needs a heap of its own. */
static pid_t start_process(const Start *start, const TreeMark *mark, int failure) {
    /* NOLINTBEGIN(clang-analyzer-*fork): posix_spawn() can set neither a limit nor a filter */
    const pid_t pid = list_count(start->plan.launch->evidence) ? fork() : vfork();
    if (pid == 0)
        run_program(start, mark, failure);
    /* NOLINTEND(clang-analyzer-*fork) */
    return pid;
}

/* Returns once the program was executed. Fails with ERROR_REFUSED if the evidence differs. */
static bool spawn(const Sandbox *sandbox, const LaunchSpec *launch, ProgramTree *tree,
                  Error *error) {
    int ends[2];
    SCOPED(Buf) report = {0};
    if (launch->sandbox_id && !tree_mark_new(&tree->mark, launch->id, error))
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int outcome = ends[0];
    AUTO_CLOSE int failure = ends[1];
    SCOPED(Start) start;
    start_prepare(&start, sandbox, launch);
    if ((tree->program = start_process(&start, &tree->mark, failure)) < 0)
        return error_errno(error, "cannot start a process");
    close_fd(&failure);
    fd_read_all(outcome, 2 * sizeof(error->text), &report, error);
    return !report.len ||
           error_set_code(error, report.data[0] == MARK_REFUSED ? ERROR_REFUSED : ERROR_OTHER, "%s",
                          report.data + 1);
}

static void start_program(const Sandbox *sandbox, Link *launcher, LaunchSpec *launch) {
    ProgramTree tree = {.id = launch->id,
                        .is_server = !launch->command,
                        .may_leave = launch->sandbox_id && !launch->read_only};
    Error error;
    const bool started = spawn(sandbox, launch, &tree, &error);
    close_fd(&launch->in);
    close_fd(&launch->out);
    close_fd(&launch->err);
    if (started) {
        vec_push(&trees, tree);
        link_send(launcher, launched, .id = tree.id);
    } else {
        link_send(launcher, process_ended, .id = tree.id, .refused = error.code == ERROR_REFUSED,
                  .problem = error.text);
    }
}

/* False if no child is left. */
static bool reap(void) {
    int status;
    pid_t reaped;
    while ((reaped = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (WIFSTOPPED(status)) /* it asked to be traced by its parent, which is this */
            ptrace(PTRACE_DETACH, reaped, 0L, WSTOPSIG(status) == SIGTRAP ? 0L : WSTOPSIG(status));
        VEC_EACH (tree, &trees) {
            if (tree->program != reaped || tree->exited || WIFSTOPPED(status))
                continue;
            tree->exited = true;
            tree->by_itself = !tree->stopped && !tree->killed;
            tree->status = status;
            tree->exited_ms = clock_ms();
        }
    }
    return reaped == 0;
}

/* Whether kill(-1) hits all programs, and nothing else. */
static bool can_signal_all(void) {
    return getpid() == 1 && (!monitor || landlock_abi() >= LANDLOCK_SCOPE_ABI);
}

static void signal_tree(ProgramTree *tree, int number) {
    if (tree->mark.value)
        tree_signal(&tree->mark, number);
    else
        kill(can_signal_all() ? -1 : -tree->program, number);
}

/* A server's whole tree is awaited after SIGTERM: a wrapper such as npx or sh dies of it at once,
 * while the server behind it may still be saving. */
static void take_signal(const Message_launch_signal *signal) {
    reap();
    VEC_EACH (tree, &trees) {
        if (tree->id != signal->id)
            continue;
        if (signal->number == SIGKILL) {
            tree->killed = true;
        } else if (signal->number == SIGTERM) {
            tree->stopped = true;
            tree->awaits_all = tree->is_server || (tree->exited && tree->may_leave);
            signal_tree(tree, SIGTERM);
        } else if (!tree->exited) {
            kill(-tree->program, (int)signal->number);
        }
    }
}

static void report_exit(ProgramTree *tree, Link *launcher, bool left_running) {
    const uint64_t fatal = WIFSIGNALED(tree->status) ? (uint64_t)WTERMSIG(tree->status) : 0;
    tree->reported = true;
    link_send(launcher, process_ended, .id = tree->id, .ran = true,
              .status = fatal ? 128 + fatal : (uint64_t)WEXITSTATUS(tree->status), .signal = fatal,
              .by_itself = tree->by_itself, .left_running = left_running);
}

/* Kills what is due, and says whether anything of the tree is left. */
static bool tree_lives(ProgramTree *tree, bool any_child) {
    tree->killed |= tree->exited && !tree->awaits_all && (tree->stopped || !tree->may_leave);
    if (!tree->exited && !tree->killed)
        return true;
    if (!tree->exited)
        kill(tree->program, SIGKILL);
    if (tree->mark.value)
        return (any_child && tree_signal(&tree->mark, tree->killed ? SIGKILL : 0)) || !tree->exited;
    if (!tree->killed || !tree->exited)
        return any_child;
    if (can_signal_all())
        kill(-1, SIGKILL);
    descendants_end(&monitor, 1);
    return false;
}

/* A look through /proc, which tells only about a tree that has ended or is to. */
static bool has_child_but_monitor(void) {
    VEC_EACH (tree, &trees)
        if (tree->exited || tree->killed)
            return has_child_besides(monitor);
    return true;
}

/* True if it must be called again soon, even if no child ends. */
static bool settle(Link *launcher) {
    const bool any_child = reap() && (!monitor || has_child_but_monitor());
    bool unsettled = false;
    for (size_t i = trees.count; i-- > 0;) {
        ProgramTree *tree = &trees.data[i];
        if (tree_lives(tree, any_child)) {
            const bool undecided = tree->exited && !tree->reported && !tree->stopped;
            if (undecided && !tree->killed && clock_ms() - tree->exited_ms >= STRAGGLER_MS)
                report_exit(tree, launcher, true);
            unsettled |= undecided || tree->killed;
            continue;
        }
        if (tree->reported)
            link_send(launcher, leftovers_ended, .id = tree->id);
        else
            report_exit(tree, launcher, false);
        vec_remove(&trees, i);
    }
    return unsettled;
}

void programs_serve(const Sandbox *sandbox, Link *launcher) {
    sigset_t signals;
    monitor = sandbox->monitor;
    for (int number = 1; number < NSIG; number++) /* once, for all of its programs */
        signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    AUTO_CLOSE int child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child_signals < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        _exit(1);
    for (;;) {
        Error error;
        const bool unsettled = settle(launcher);
        link_drain(launcher, -1, &error);
        Message *message = link_wait(launcher, 0, &error);
        if (message && message->type == MESSAGE_launch) {
            start_program(sandbox, launcher, &message->launch);
        } else if (message) {
            take_signal(&message->launch_signal);
        } else if (error.code == ERROR_TIMED_OUT || error.code == ERROR_INTERRUPTED) {
            struct pollfd ready[] = {{link_fd(launcher), POLLIN, 0}, {child_signals, POLLIN, 0}};
            struct signalfd_siginfo ignored;
            poll(ready, COUNT(ready), unsettled ? LOOK_AGAIN_MS : -1);
            if (ready[1].revents && read(child_signals, &ignored, sizeof(ignored)) < 0)
                _exit(1);
        } else {
            return;
        }
    }
}
