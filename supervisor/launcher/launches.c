/*
 * One program from its `launch` to the end of its tree, and bringing that end about.
 *
 * A command or an agent gets SIGTERM, and a second to exit. A server is ended as MCP's stdio
 * transport prescribes. Its input closes, since the broker lets go of the pipes or has died; after
 * two seconds comes SIGTERM, and after two more SIGKILL. Meanwhile the launcher reads the server's
 * output in the broker's place, so that its last words neither block it nor raise SIGPIPE.
 */
#include "supervisor/launcher/launcher.h"

#include "protocol/base/log.h"
#include "supervisor/launcher/enforce/filter.h"
#include "supervisor/launcher/enforce/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define COMMAND_GRACE_MS 1000
/* After the end of its input, and again after SIGTERM, as in the official TypeScript SDK. */
#define SERVER_GRACE_MS 2000
/* A tree that outlasts SIGKILL by this long takes its whole sandbox with it. */
#define KILL_WAIT_MS 3000
#define PATROL_MS 1000

typedef enum StopStep {
    STOP_NONE,
    STOP_AWAITING_EXIT,
    STOP_TERMINATED,
    STOP_KILLED,
} StopStep;

struct Program {
    TAILQ_ENTRY(Program) entry;
    LiveSandbox *live;
    uint64_t id;
    Strings evidence;
    bool is_server, started;
    bool is_job;       /* no call waits for it */
    bool left_running; /* its own end is reported, but not that of its tree */
    QuotaMark quota_mark;
    StopStep stop;
    Timer *timer;             /* for the next step of a stop, or a job's next patrol */
    struct event *outputs[2]; /* on the launcher's own reading ends of a server's */
};

static Program *program_by_id(uint64_t id) {
    const LiveSandbox *live;
    Program *program;
    TAILQ_FOREACH (live, &launcher.sandboxes, entry)
        TAILQ_FOREACH (program, &live->programs, entry)
            if (program->id == id)
                return program;
    return NULL;
}

static void program_free(Program *program) {
    TAILQ_REMOVE(&program->live->programs, program, entry);
    for (size_t i = 0; i < COUNT(program->outputs); i++) {
        if (!program->outputs[i])
            continue;
        const int fd = event_get_fd(program->outputs[i]);
        event_free(program->outputs[i]);
        close(fd);
    }
    timer_free(program->timer);
    strings_clear(&program->evidence);
    free(program);
}

static void discard_some(evutil_socket_t fd, short what UNUSED, void *event) {
    char bytes[64 * KIB];
    if (read(fd, bytes, sizeof(bytes)) == 0)
        event_del(event);
}

/* Opening a pipe by its name in /proc gives whichever end is asked for. */
static struct event *hold_output(int writing_end) {
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d", writing_end);
    struct stat status;
    const int fd = fstat(writing_end, &status) == 0 && S_ISFIFO(status.st_mode)
                       ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                       : -1;
    return fd < 0 ? NULL
                  : must(event_new(loop(), fd, EV_READ | EV_PERSIST, discard_some,
                                   event_self_cbarg()));
}

static void take_stop_step(Program *program, StopStep step) {
    const uint64_t grace = program->is_server ? SERVER_GRACE_MS : COMMAND_GRACE_MS;
    program->stop = step;
    if (step != STOP_AWAITING_EXIT)
        link_send(program->live->link, launch_signal, .id = program->id,
                  .number = step == STOP_KILLED ? SIGKILL : SIGTERM);
    timer_start(program->timer, step == STOP_KILLED ? KILL_WAIT_MS : grace);
}

void program_stop(uint64_t id) {
    Program *program = program_by_id(id);
    if (!program || program->stop)
        return;
    for (size_t i = 0; i < COUNT(program->outputs); i++)
        if (program->outputs[i])
            event_add(program->outputs[i], NULL);
    take_stop_step(program, program->is_server ? STOP_AWAITING_EXIT : STOP_TERMINATED);
}

void program_signal(const Message_launch_signal *signal) {
    const Program *program = program_by_id(signal->id);
    if (program)
        link_send(program->live->link, launch_signal, .id = signal->id, .number = signal->number);
}

/* The oldest job patrols for all. While a call's command runs, its own end sees to that. */
static bool should_patrol(const Program *program) {
    const Program *other;
    TAILQ_FOREACH (other, &program->live->programs, entry)
        if (!other->is_job)
            return false;
    return program == TAILQ_FIRST(&program->live->programs);
}

static void on_timer(void *context) {
    Program *program = context;
    if (program->stop == STOP_KILLED) {
        live_sandbox_end(program->live, "a command in its sandbox could not be killed alone");
    } else if (program->stop) {
        take_stop_step(program, program->stop + 1);
    } else {
        timer_start(program->timer, PATROL_MS);
        if (should_patrol(program))
            live_sandbox_patrol(program->live);
    }
}

static void become_job(Program *program) {
    program->is_job = true;
    if (!program->stop)
        timer_start(program->timer, PATROL_MS);
}

/* Opening /dev/stdout checks who owns the pipe, or the terminal that was made for an agent. */
static void hand_over_stream(const LaunchSpec *launch, int fd) {
    struct stat status;
    if (geteuid() == 0 && (!launch->agent || launch->for_root) && fstat(fd, &status) == 0 &&
        (status.st_uid != launch->uid || status.st_gid != launch->gid) &&
        (S_ISFIFO(status.st_mode) || (launch->agent && isatty(fd))) &&
        fchown(fd, launch->uid, launch->gid) < 0)
        log_line("cannot hand over a stream: %s", strerror(errno));
}

static bool give_terminal(const LiveSandbox *live, LaunchSpec *launch, Error *error) {
    const int master = terminal_attach(live->init.root, launch, error);
    if (master >= 0)
        link_send(launcher.supervisor, launch_terminal, .id = launch->id, .master = master);
    return master >= 0;
}

static void program_new(LiveSandbox *live, LaunchSpec *launch) {
    Program *program = NEW(Program);
    *program = (Program){.live = live,
                         .id = launch->id,
                         .is_server = !launch->command,
                         .quota_mark = quota_mark(&live->sandbox.quota),
                         .timer = timer_new(on_timer, program)};
    strings_add_all(&program->evidence, launch->evidence);
    TAILQ_INSERT_TAIL(&live->programs, program, entry);
    if (live->quota_due)
        event_add(live->quota_due, NULL);
    if (launch->background)
        become_job(program);
    if (program->is_server) {
        program->outputs[0] = hold_output(launch->out);
        program->outputs[1] = hold_output(launch->err);
    }
    live_monitor_begin(live, launch);
    Message passed = {.type = MESSAGE_launch, .launch = *launch};
    passed.launch.programs = passed.launch.protect = NULL; /* long, and only for planning */
    launch->in = launch->out = launch->err = -1;
    link_send_message(live->link, &passed);
}

static bool has_masks_if_needed(const LiveSandbox *live, const LaunchSpec *launch, Error *error) {
    return !launch->needs_masks ||
           (live->sandbox.kind == SANDBOX_NAMESPACES && live->sandbox.monitored) ||
           error_set(error, "it was judged for a sandbox with masks and a monitor, and one of them "
                            "cannot be had now; see `postern doctor`, then run `postern stop`");
}

/* The evidence is checked again just before exec, but a link that leaves the sandbox dangles there
 * and so passes for absent. */
void program_start(LaunchSpec *launch) {
    SCOPED(Strings) changed = {0};
    LiveSandbox *live = NULL;
    Error error;
    hand_over_stream(launch, launch->in);
    hand_over_stream(launch, launch->out);
    hand_over_stream(launch, launch->err);
    if (!launcher.user)
        launcher.user = account_join(launch, &error);
    if (launcher.user && planner_recheck(launch, launch->evidence, &changed, &error))
        live = live_sandbox_get(launch, &error);
    if (live && has_masks_if_needed(live, launch, &error) &&
        (!launch->terminal || give_terminal(live, launch, &error)))
        program_new(live, launch);
    else
        link_send(launcher.supervisor, process_ended, .id = launch->id,
                  .refused = changed.count > 0, .problem = error.text);
}

/* A server's launcher has only to wait now. A command's still has the caller's files to look at,
 * and without namespaces only its uid keeps the program from killing it. */
static bool step_down(LiveSandbox *live, Error *error) {
    const Sandbox *sandbox = &live->sandbox;
    const LaunchSpec *launch = sandbox->plan->launch;
    if (launch->command || (sandbox->kind != SANDBOX_NAMESPACES && launch->uid != geteuid()))
        return true;
    if (sandbox->kind == SANDBOX_NAMESPACES && *launch->workspace &&
        !mount_keeper_start(&live->keeper, live->init.mounts, launch, error))
        return false;
    return account_become(launch, error) && filter_install(false, SOCKETS_NONE, false, error) &&
           filter_forbid_tracing(error);
}

static void report_start(Program *program) {
    Sandbox *sandbox = &program->live->sandbox;
    Error error;
    if (!step_down(program->live, &error)) {
        live_sandbox_end(program->live, error.text);
        return;
    }
    program->started = true;
    if (sandbox->run_socket >= 0)
        link_send(launcher.supervisor, agent_socket, .id = program->id,
                  .listener = steal_fd(&sandbox->run_socket));
    link_send(launcher.supervisor, launched, .id = program->id,
              .losses = strings_list(&sandbox->losses));
}

static void report_tmp(void) {
    static bool had_files;
    if (had_files != shared_tmp_has_files(&launcher.tmp))
        link_send(launcher.supervisor, sandbox_tmp, .has_files = had_files = !had_files);
}

/* Looks at what it did to the files, and completes `ended` with that. */
static void report_end(Program *program, Message_process_ended ended) {
    LiveSandbox *live = program->live;
    SCOPED(Strings) changed = {0};
    SCOPED(Strings) limits_met = {0};
    if (ended.ran) {
        quota_explain(&live->sandbox.quota, program->quota_mark, ended.status != 0, &limits_met);
        planner_recheck(&live->built->launch, strings_list(&program->evidence), &changed,
                        IGNORE_ERROR);
        live_sandbox_sweep(live);
    }
    if (live->id)
        report_tmp();
    ended.id = program->id;
    ended.problem = str(ended.problem).len ? ended.problem : live->problem.text;
    ended.by_itself &= !program->is_server || !program->stop;
    strings_add_all(&limits_met, ended.refusals);
    ended.refusals = strings_list(&limits_met);
    ended.changed = strings_list(&changed);
    ended.set_aside = ended.ran ? strings_list(&live->set_aside) : NULL;
    if (program->left_running)
        link_send(launcher.supervisor, leftovers_ended, .id = ended.id, .problem = ended.problem,
                  .set_aside = ended.set_aside, .refusals = ended.refusals);
    else
        link_send_message(launcher.supervisor,
                          &(Message){.type = MESSAGE_process_ended, .process_ended = ended});
    if (ended.ran)
        strings_clear(&live->set_aside);
    live->problem.text[0] = '\0';
    strings_clear(&program->evidence);
    if ((program->left_running = ended.left_running)) {
        program->quota_mark = quota_mark(&live->sandbox.quota);
        become_job(program);
    } else {
        program_free(program);
    }
}

bool programs_take(void *context, Message *message) {
    LiveSandbox *live = context;
    const MessageType type = message->type;
    Program *program = type == MESSAGE_launched        ? program_by_id(message->launched.id)
                       : type == MESSAGE_process_ended ? program_by_id(message->process_ended.id)
                       : type == MESSAGE_leftovers_ended
                           ? program_by_id(message->leftovers_ended.id)
                           : NULL;
    if (!program || program->live != live ||
        program->left_running != (type == MESSAGE_leftovers_ended))
        return false;
    if (type == MESSAGE_launched) {
        report_start(program);
        return true;
    }
    report_end(program, type == MESSAGE_process_ended
                            ? message->process_ended
                            : (Message_process_ended){
                                  .ran = true, .refusals = message->leftovers_ended.refusals});
    if (!live->id)
        live_sandbox_end(live, "");
    return true;
}

/* One whose start was not heard of may have run all the same. */
void programs_lose(LiveSandbox *live, const char *problem) {
    TAILQ_EACH_SAFE (program, &live->programs, entry)
        if (live->reports_due)
            link_send(launcher.supervisor, files_changed, program->id);
    TAILQ_EACH_SAFE (program, &live->programs, entry)
        report_end(program, (Message_process_ended){.ran = program->started || !program->is_server,
                                                    .problem = problem,
                                                    .status = 128 + SIGKILL,
                                                    .signal = SIGKILL});
}

void programs_abandon(LiveSandbox *live) {
    const Program *first = TAILQ_FIRST(&live->programs);
    if (first && first->is_server)
        program_stop(first->id);
    else
        live_sandbox_end(live, "");
}
