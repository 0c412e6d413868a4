/* postern-monitor: see monitor.h. */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "supervisor/launcher/enforce/monitor_start.h"
#include "supervisor/monitor/asking.h"
#include "supervisor/monitor/confinement.h"
#include "supervisor/monitor/request.h"
#include "supervisor/monitor/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAST_REPORT_MS 1000

static bool is_open, is_closed;
static Buf launch_frame;

static bool take_launch(Str frame) {
    static msgpack_zone zone;
    Message decoded;
    buf_put(&launch_frame, frame);
    if (frame.len < FRAME_HEADER_BYTES || !msgpack_zone_init(&zone, 4 * KIB) ||
        !message_decode(
            &decoded, MESSAGE_launch,
            (Str){launch_frame.data + FRAME_HEADER_BYTES, frame.len - FRAME_HEADER_BYTES}, &zone,
            IGNORE_ERROR))
        return false;
    monitor.launch = decoded.launch;
    return true;
}

static bool open_monitor(Message_monitor_open *open) {
    Error error;
    if (is_open || !take_launch(open->launch) ||
        list_count(open->alias_sources) != list_count(open->alias_places))
        return false;
    monitor.namespaces = open->namespaces;
    monitor.journal = monitor.launch.journal[0] ? MONITOR_JOURNAL_FD : -1;
    places_add(open->served, PLACE_SERVED);
    places_add(open->direct, PLACE_DIRECT);
    for (size_t i = 0; open->alias_sources[i]; i++)
        places_alias(open->alias_sources[i], open->alias_places[i]);
    if (open->home[0])
        places_set_home(open->home, open->guards_home);
    if (!steps_open(&error))
        log_fatal("%s", error.text);
    requests_serve(steal_fd(&open->listener));
    return is_open = true;
}

/* The listener stays open, so calls wait until their processes are killed. */
static void close_monitor(void) {
    if (!is_open || is_closed)
        return;
    is_closed = true;
    requests_stop();
    authors_close();
    steps_close();
}

static bool on_message(void *context UNUSED, Message *message) {
    Message_monitor_watch *watch = &message->monitor_watch;
    if (is_closed)
        return true;
    switch (message->type) {
    case MESSAGE_monitor_watch:
        places_watch(watch->path, watch->folder, steal_fd(&watch->outside));
        return true;
    case MESSAGE_monitor_open:
        return open_monitor(&message->monitor_open);
    case MESSAGE_monitor_begin:
        authors_begin(&message->monitor_begin);
        return true;
    case MESSAGE_process_ended:
    case MESSAGE_leftovers_ended:
        authors_take_end(message);
        return true;
    case MESSAGE_monitor_close:
        close_monitor();
        return link_send(monitor.link, monitor_closed);
    default:
        return asking_message(message) || steps_message(message);
    }
}

/* Without namespaces, the status tells the keeper whether the launcher has gone. */
static _Noreturn void leave(int status) {
    close_monitor();
    link_send(monitor.link, monitor_closed);
    link_drain(monitor.link, LAST_REPORT_MS, IGNORE_ERROR);
    _exit(status);
}

static void on_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_line("%s", fault);
    leave(fault != NULL);
}

/* The sandbox's init process, where that is the monitor's child, has ended or was stopped. */
static void on_child(evutil_socket_t signals, short what UNUSED, void *context UNUSED) {
    struct signalfd_siginfo ignored;
    siginfo_t child = {0};
    if (read(signals, &ignored, sizeof(ignored)) > 0 &&
        waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG) == 0 && child.si_pid)
        leave(child.si_code != CLD_EXITED || child.si_status);
}

/* Returns a descriptor that is readable after a SIGCHLD. */
static int prepare_process(void) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    prctl(PR_SET_NAME, "postern-monitor", 0, 0, 0); /* older kernels name it by its descriptor */
    umask(077);
    if (chdir("/") < 0 || (monitor.proc = open("/proc", O_PATH | O_CLOEXEC)) < 0)
        log_fatal("cannot open /proc: %s", strerror(errno));
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int main(int argc, char **argv) {
    Error error;
    if (argc != 2 || !streq(argv[1], "--child")) {
        log_line("this program is started by postern-launcher");
        return 2;
    }
    const int children = prepare_process();
    if (!confine(NULL, &monitor_confinement, &error))
        log_fatal("%s", error.text);
    monitor.link =
        link_new(CHILD_LINK_FD, ROLE_MONITOR, ROLE_LAUNCHER, &(LinkHandler){on_message, on_closed});
    event_add(must(event_new(loop(), children, EV_READ | EV_PERSIST, on_child, NULL)), NULL);
    event_base_dispatch(loop());
    return 1;
}
