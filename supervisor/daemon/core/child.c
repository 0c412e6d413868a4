#include "supervisor/daemon/core/child.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/confine/cgroup.h"
#include "protocol/confine/confine.h"
#include "protocol/ipc/homes.h"
#include "supervisor/daemon/core/gather.h"
#include "supervisor/daemon/core/record.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define READY_WAIT_MS 15000
#define EXIT_WAIT_MS 5000
/* A launcher first gives its server four seconds. */
#define LAUNCHER_EXIT_WAIT_MS 9000
#define STEADY_AFTER_MS 10000
#define BACKOFF_FIRST_MS 50
#define BACKOFF_MAX_DOUBLINGS 7

uint64_t origin_new(void) {
    uint64_t origin;
    random_fill(&origin, sizeof(origin));
    return origin >> 1 | 1; /* positive, also as SQLite's signed integer */
}

void service_restart_later(Service *service) {
    if (service->child && clock_ms() - service->child->started_ms >= STEADY_AFTER_MS)
        service->failures = 0;
    unsigned failures = service->failures++;
    service->child = NULL;
    timer_start(service->restart,
                failures ? BACKOFF_FIRST_MS << MIN(failures - 1, BACKOFF_MAX_DOUBLINGS) : 0);
}

static void child_record(const Child *child, const char *action) {
    SCOPED(Buf) fields = audit_fields(action);
    json_add_text(&fields, "role", role_name(child->role));
    json_add_number(&fields, "pid", (uint64_t)child->pid);
    json_add_number(&fields, "uid", child->uid);
    if (child->reaped)
        json_add_number(&fields, "status", (uint64_t)child->status);
    json_add_text(&fields, "fault", child->fault);
    audit_record(
        child->supervisor,
        (Message_record){.event = "process", .user = child->user, .workspace = child->workspace},
        &fields);
}

char *child_fate(const Child *child) {
    const char *role = role_name(child->role);
    if (child->fault)
        return xprintf("the %s was killed: %s", role, child->fault);
    if (child->signal)
        return xprintf("the %s was killed by signal %d", role, child->signal);
    return xprintf("the %s exited with status %d", role, child->status);
}

static void child_free(Child *child) {
    supervisor_changed(child->supervisor);
    timer_free(child->deadline);
    free(child->user);
    free(child->workspace);
    free(child->fault);
    free(child);
}

static void child_finish(Child *child) {
    Supervisor *supervisor = child->supervisor;
    if (child->link || !child->reaped)
        return;
    if (child->status != 0 || child->fault) {
        AUTO_FREE char *fate = child_fate(child);
        log_line("%s (pid %d)", fate, child->pid);
    }
    if (!child->quiet || child->status != 0 || child->fault)
        child_record(child, "exit");
    /* It exits with 0 only once all its records are confirmed. A launcher passes on its monitors'.
     */
    if ((child_writes_records(child) && child->ready && child->status != 0) ||
        (child->role == ROLE_LAUNCHER && child->signal)) {
        AUTO_FREE char *fate = child_fate(child);
        audit_record_gap(child, fate);
    }
    /* One that was killed, or gave up root, has left its cgroup behind. */
    if (child->role == ROLE_LAUNCHER && (child->status != 0 || geteuid() == 0))
        cgroups_sweep();
    TAILQ_REMOVE(&supervisor->children, child, entry);
    gathers_forget(supervisor, child);
    if (!child->released)
        child->handler.ended(child->handler.context, child);
    child_free(child);
}

void child_abandon(Child *child) {
    if (!child)
        return;
    child_kill(child, "it was abandoned");
    TAILQ_REMOVE(&child->supervisor->children, child, entry);
    link_free(child->link);
    child_free(child);
}

void child_kill(Child *child, const char *fault) {
    if (!child || child->fault)
        return;
    child->fault = xstrdup(fault);
    if (!child->reaped) /* until then the pid cannot be another's */
        kill(child->pid, SIGKILL);
}

void child_expect_exit(Child *child) {
    if (child->leaving)
        return;
    child->leaving = true;
    timer_start(child->deadline,
                child->role == ROLE_LAUNCHER ? LAUNCHER_EXIT_WAIT_MS : EXIT_WAIT_MS);
}

void child_release(Child **child) {
    Child *released = steal(child);
    if (!released)
        return;
    released->released = true;
    child_expect_exit(released);
}

void child_dismiss(Child **child) {
    if (child_link(*child))
        shutdown(link_fd((*child)->link), SHUT_WR);
    child_release(child);
}

bool child_writes_records(const Child *child) {
    return child->role == ROLE_BROKER || child->role == ROLE_REVIEWER;
}

Link *child_link(const Child *child) {
    return child ? child->link : NULL;
}

static void on_deadline(void *context) {
    Child *child = context;
    child_kill(child, child->leaving ? "it did not exit in time" : "it was not ready in time");
}

static bool on_message(void *context, Message *message) {
    Child *child = context;
    if (child->fault)
        return true;
    if (message->type == MESSAGE_draining) {
        timer_stop(child->deadline);
        drain_note_progress(child->supervisor);
        return child->draining = child->leaving;
    }
    if (message->type != MESSAGE_ready)
        return child->released ||
               (child->handler.message && child->handler.message(child->handler.context, message));
    if (child->ready)
        return false;
    if (!child->leaving)
        timer_stop(child->deadline);
    return child->ready = true;
}

static void on_closed(void *context, const char *fault) {
    Child *child = context;
    link_free(steal(&child->link));
    if (fault)
        child_kill(child, fault);
    child_expect_exit(child);
    child_finish(child);
}

void children_reap(Supervisor *supervisor) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        Child *child;
        TAILQ_FOREACH (child, &supervisor->children, entry)
            if (child->pid == pid && !child->reaped)
                break;
        if (!child)
            continue;
        child->reaped = true;
        child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        child->status = child->signal ? 128 + child->signal : WEXITSTATUS(status);
        timer_stop(child->deadline);
        /* What it wrote can still be read, but no descendant keeps the link open. */
        if (child->link)
            shutdown(link_fd(child->link), SHUT_RD);
        child_finish(child);
    }
}

static Account account_for(const Supervisor *supervisor, const ChildSpec *spec) {
    switch (spec->role) {
    case ROLE_BROKER:
        return supervisor->multiuser.broker;
    case ROLE_CONNECTOR:
        return supervisor->multiuser.connector;
    case ROLE_AUDITD:
        return supervisor->multiuser.auditd;
    case ROLE_RESOLVER:
        return spec->service_user ? (Account){spec->service_user->uid, spec->service_user->gid}
                                  : (Account){geteuid(), getegid()};
    default:
        return spec->acts_for->account;
    }
}

/* Its own session keeps a terminal's signals, and the terminal itself, from it. */
static pid_t spawn(const ChildSpec *spec, Account account, int link, int log, Error *error) {
    const Identity *service_user =
        spec->acts_for ? spec->acts_for->service_user : spec->service_user;
    AUTO_FREE char *name = xprintf("postern-%s", role_name(spec->role));
    AUTO_FREE char *path = executable_path(name);
    AUTO_FREE char *uid = xprintf("%u", account.uid);
    AUTO_FREE char *gid = xprintf("%u%s", account.gid, service_user ? "+" : "");
    char *argv[] = {path, "--child", uid, gid, (char *)spec->folder, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    pid_t pid = -1;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    bool planned =
        (!service_user || setgroups(service_user->group_count, service_user->groups) == 0) &&
        !posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO) &&
        !posix_spawn_file_actions_adddup2(&actions, link, CHILD_LINK_FD) &&
        !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0) &&
        !posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    errno =
        planned ? posix_spawn(&pid, path, &actions, &attributes, argv, (char *[]){NULL}) : ENOMEM;
    if (errno)
        error_errno(error, "cannot start %s", path);
    if (service_user && setgroups(0, NULL) < 0)
        abort();
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return pid;
}

Child *child_start(Supervisor *supervisor, const ChildSpec *spec, Error *error) {
    int ends[2];
    if (!link_pair(ends, error))
        return NULL;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const Account account = account_for(supervisor, spec);
    pid_t pid = spawn(spec, account, theirs, supervisor->log_pipe, error);
    if (pid < 0)
        return NULL;

    Child *child = NEW(Child);
    *child = (Child){
        .supervisor = supervisor,
        .role = spec->role,
        .pid = pid,
        .uid = account.uid,
        .link = link_new(steal_fd(&ours), ROLE_SUPERVISOR, spec->role,
                         &(LinkHandler){on_message, on_closed, child}),
        .origin = origin_new(),
        .started_ms = clock_ms(),
        .user = xstrdup(spec->ctx ? spec->ctx->user : supervisor->user),
        .workspace = xstrdup(spec->ctx ? spec->ctx->workspace : ""),
        .handler = spec->handler,
        .deadline = timer_new(on_deadline, child),
        .quiet = spec->quiet,
    };
    TAILQ_INSERT_TAIL(&supervisor->children, child, entry);
    if (spec->role != ROLE_LAUNCHER)
        timer_start(child->deadline, READY_WAIT_MS);
    if (spec->role == ROLE_BROKER) /* whenever a workspace comes into use */
        homes_sweep(supervisor->state_dir);
    if (!spec->quiet)
        child_record(child, "start");
    return child;
}
