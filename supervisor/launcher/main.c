/* postern-launcher: see launcher.h. */
#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "supervisor/launcher/enforce/probe.h"
#include "supervisor/launcher/launcher.h"
#include "supervisor/launcher/monitor_feed.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define LAST_REPORT_MS 1000

static void leave(void) {
    launcher.leaving = true;
    TAILQ_EACH_SAFE (live, &launcher.sandboxes, entry)
        programs_abandon(live);
    if (TAILQ_EMPTY(&launcher.sandboxes))
        event_base_loopbreak(loop());
}

static void on_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_line("%s", fault);
    leave();
}

static void on_stop_signal(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    leave();
}

static void connect_to_port(const Message_sandbox_connect *request) {
    const LiveSandbox *live = live_sandbox_find(request->sandbox_id);
    Error error = {"nothing runs in the run's sandbox"};
    const int fd = live ? live_sandbox_connect(live, (uint16_t)request->port, &error) : -1;
    if (fd >= 0)
        link_send(launcher.supervisor, sandbox_connected, .socket = fd);
    else
        link_send(launcher.supervisor, sandbox_unconnected, .problem = error.text);
}

static bool on_message(void *context UNUSED, Message *message) {
    LiveSandbox *live;
    switch (message->type) {
    case MESSAGE_launch:
        if (!launcher.leaving)
            program_start(&message->launch);
        return true;
    case MESSAGE_wire:
        secret_feed_attach(steal_fd(&message->wire.link));
        return true;
    case MESSAGE_launch_stop:
        program_stop(message->launch_stop.id);
        return true;
    case MESSAGE_launch_signal:
        program_signal(&message->launch_signal);
        return true;
    case MESSAGE_sandbox_close:
        if ((live = live_sandbox_find(message->sandbox_close.sandbox_id)))
            live_sandbox_end(live, "");
        return true;
    case MESSAGE_sandbox_connect:
        connect_to_port(&message->sandbox_connect);
        return true;
    default:
        return monitor_feed_take(message);
    }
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
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    free(executable_path("postern")); /* remembered, since a half-built sandbox cannot tell */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* each allowed path takes a descriptor */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* See supervisor/daemon/core/kernel_check.h. */
static int check_kernel(void) {
    Probe probe;
    probe_run(&probe, geteuid(), getegid());
    return puts(probe.no_monitor
                    ?: probe.namespaces ? ""
                                        : "no namespaces: secrets cannot be masked") < 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && streq(argv[1], "--check"))
        return check_kernel();
    if (argc < 2 || !streq(argv[1], "--child")) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    log_with_time();
    AUTO_CLOSE int stop_signals = prepare_process();
    launcher.tmp = SHARED_TMP_NONE;
    TAILQ_INIT(&launcher.sandboxes);
    launcher.supervisor = link_new(CHILD_LINK_FD, ROLE_LAUNCHER, ROLE_SUPERVISOR,
                                   &(LinkHandler){on_message, on_closed});
    event_base_once(loop(), stop_signals, EV_READ, on_stop_signal, NULL, NULL);
    event_base_dispatch(loop());
    shared_tmp_remove_scratch(&launcher.tmp);
    link_drain(launcher.supervisor, LAST_REPORT_MS, IGNORE_ERROR);
    return 0;
}
