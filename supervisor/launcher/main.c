/* postern-launcher: runs one server or command in a sandbox, and outlives none of it. */
#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/aside.h"
#include "supervisor/launcher/enforce/filter.h"
#include "supervisor/launcher/enforce/probe.h"
#include "supervisor/launcher/enforce/recheck.h"
#include "supervisor/launcher/enforce/sandbox_init.h"
#include "supervisor/launcher/enforce/shutdown.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAST_REPORT_MS 1000

/* A message lasts only until the next, and a launch is needed to the end. */
static void keep_launch(Message *kept, Message *message, Buf *frame, msgpack_zone *zone) {
    Error error;
    if (!message_encode(frame, message, &error) ||
        !message_decode(kept, MESSAGE_launch,
                        (Str){frame->data + FRAME_HEADER_BYTES, frame->len - FRAME_HEADER_BYTES},
                        zone, &error))
        log_fatal("%s", error.text);
    kept->launch.in = steal_fd(&message->launch.in);
    kept->launch.out = steal_fd(&message->launch.out);
    kept->launch.err = steal_fd(&message->launch.err);
}

/* Opening /dev/stdout checks who owns the pipe, or the terminal that was made for an agent. */
static void hand_over_stream(const LaunchSpec *launch, int fd) {
    struct stat status;
    if (geteuid() == 0 && (!launch->agent || launch->for_root) && fstat(fd, &status) == 0 &&
        (S_ISFIFO(status.st_mode) || (launch->agent && isatty(fd))) &&
        fchown(fd, launch->uid, launch->gid) < 0)
        log_line("cannot hand over a stream: %s", strerror(errno));
}

static Start start_sandbox(SandboxInit *init, Sandbox *sandbox, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    hand_over_stream(launch, launch->in);
    hand_over_stream(launch, launch->out);
    hand_over_stream(launch, launch->err);
    if (!sandbox_prepare(sandbox, launch->sandbox ? SANDBOX_NAMESPACES : SANDBOX_OPEN, error))
        return START_FAILED;
    Start start = sandbox_init_start(init, sandbox, error);
    if (start != START_NO_NAMESPACES)
        return start;
    const Error cause = *error;
    if (launch->agent && !launch->outer_sandbox) {
        error_set(error,
                  "an agent's sandbox needs namespaces: %s. To fix it, " NAMESPACES_FIX
                  "; see `postern doctor`. In a disposable container, use --outer-sandbox",
                  cause.text);
        return START_FAILED;
    }
    if (!sandbox_prepare(sandbox, SANDBOX_LANDLOCK, error))
        return START_FAILED;
    strings_add_owned(&sandbox->losses, xprintf("no namespaces: %s", cause.text));
    return sandbox_init_start(init, sandbox, error);
}

static void report_end(Link *link, const Plan *plan, int wait_status, bool by_itself,
                       List limits_met) {
    const uint64_t fatal = WIFSIGNALED(wait_status) ? (uint64_t)WTERMSIG(wait_status) : 0;
    SCOPED(Strings) changed = {0};
    SCOPED(Strings) set_aside = {0};
    Error problem = {0};
    reach_as_caller(plan->launch);
    recheck_evidence(plan->launch->evidence, &changed, IGNORE_ERROR);
    /* Not after a server: over its long life the user makes such files too. */
    if (plan->launch->command && !plan->launch->read_only &&
        !aside_sweep(plan, &set_aside, &problem))
        log_line("%s", problem.text);
    reach_as_launcher();
    link_send(link, process_ended, .ran = true, .problem = problem.text,
              .status = fatal ? 128 + fatal : (uint64_t)WEXITSTATUS(wait_status), .signal = fatal,
              .by_itself = by_itself, .refusals = limits_met, .changed = strings_list(&changed),
              .set_aside = strings_list(&set_aside));
}

/* The evidence is checked again just before exec, but a link that leaves the sandbox dangles there
 * and so passes for absent. */
static Start plan_and_start(SandboxInit *init, Sandbox *sandbox, Plan *plan,
                            const LaunchSpec *launch, Error *error) {
    SCOPED(Strings) changed = {0};
    reach_as_caller(launch);
    bool unchanged = recheck_evidence(launch->evidence, &changed, error);
    bool planned = unchanged && plan_make(plan, launch, error);
    reach_as_launcher();
    return planned ? start_sandbox(init, sandbox, error) : unchanged ? START_FAILED : START_REFUSED;
}

/* A server's launcher has only to wait now. A command's still has the caller's files to look at,
 * and without namespaces only its uid keeps the program from killing it. */
static bool step_down(const Sandbox *sandbox, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    if (launch->command || (sandbox->kind != SANDBOX_NAMESPACES && launch->uid != geteuid()))
        return true;
    return account_become(launch, error) && filter_install(false, SOCKETS_NONE, false, error) &&
           filter_forbid_tracing(error);
}

static void run(Link *link, LaunchSpec *launch, int stop_signals) {
    SCOPED(Plan) plan = {0};
    Error error;
    AUTO_FREE char *user = account_join(launch, &error);
    SCOPED(Sandbox) sandbox = {.plan = &plan, .user = user};
    SandboxInit init = {-1, -1, &sandbox.quota, link};
    quota_open(&sandbox.quota, launch);
    const QuotaMark mark = quota_mark(&sandbox.quota);
    SCOPED(Outputs) outputs = outputs_hold(launch);
    AUTO_CLOSE int run_socket = sandbox.run_socket =
        launch->agent ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
    Start start = user ? plan_and_start(&init, &sandbox, &plan, launch, &error) : START_FAILED;
    close_fd(&launch->in);
    close_fd(&launch->out);
    close_fd(&launch->err);
    if (start == START_RUNNING && !step_down(&sandbox, &error)) {
        sandbox_init_reap(&init);
        start = START_FAILED;
    }
    if (start != START_RUNNING) {
        link_send(link, process_ended, .refused = start == START_REFUSED, .problem = error.text);
        quota_close(&sandbox.quota);
        return;
    }
    if (launch->agent)
        link_send(link, agent_socket, .listener = steal_fd(&run_socket));
    link_send(link, launched, .losses = strings_list(&sandbox.losses));
    bool by_itself = shutdown_await(&init, launch, &outputs, stop_signals);
    int status = sandbox_init_finish(&init);
    SCOPED(Strings) limits_met = {0};
    quota_explain(&sandbox.quota, mark, status != 0, &limits_met);
    sandbox_clear(&sandbox);
    report_end(link, &plan, status, by_itself, strings_list(&limits_met));
    sandbox_init_reap(&init);
    quota_close(&sandbox.quota);
}

/* Returns a descriptor that is readable once the launcher was told to exit. */
static int prepare_process(void) {
    sigset_t signals;
    struct rlimit files;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    umask(022); /* for the sandbox's own files; the program gets its caller's */
    /* The link's closing tells of the supervisor's death, and leaves time to clean up. */
    prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* each allowed path takes a descriptor */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

int main(int argc, char **argv) {
    if (argc < 2 || !streq(argv[1], "--child")) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    log_with_time();
    AUTO(Link) *link = link_new(CHILD_LINK_FD, ROLE_LAUNCHER, ROLE_SUPERVISOR, NULL);
    Error error;
    Message *message = link_wait(link, -1, &error);
    if (!message || message->type != MESSAGE_launch)
        log_fatal("%s", message ? "the first message was not a launch" : error.text);

    SCOPED(Buf) frame = {0};
    msgpack_zone *zone = must(msgpack_zone_new(4 * KIB));
    Message kept;
    keep_launch(&kept, message, &frame, zone);
    AUTO_CLOSE int stop_signals = prepare_process();
    run(link, &kept.launch, stop_signals);
    msgpack_zone_free(zone);
    return link_drain(link, LAST_REPORT_MS, &error) ? 0 : 1;
}
