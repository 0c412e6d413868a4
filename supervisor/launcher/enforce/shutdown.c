#include "supervisor/launcher/enforce/shutdown.h"

#include "protocol/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMMAND_GRACE_MS 1000
/* After the end of its input, and again after SIGTERM, as in the official TypeScript SDK. */
#define SERVER_GRACE_MS 2000

typedef enum ShutdownCause {
    CAUSE_EXIT,    /* the tree has ended */
    CAUSE_STOP,    /* the supervisor asks for that */
    CAUSE_ORPHANED /* the supervisor has gone, or the launcher was signalled */
} ShutdownCause;

/* Opening a pipe by its name in /proc gives whichever end is asked for. */
static int open_reading_end(int writing_end) {
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d", writing_end);
    struct stat status;
    return fstat(writing_end, &status) == 0 && S_ISFIFO(status.st_mode)
               ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
               : -1;
}

Outputs outputs_hold(const LaunchSpec *launch) {
    if (launch->command)
        return (Outputs){{-1, -1}};
    return (Outputs){{open_reading_end(launch->out), open_reading_end(launch->err)}};
}

void outputs_close(Outputs *outputs) {
    close_fd(&outputs->fds[0]);
    close_fd(&outputs->fds[1]);
}

static void discard_some(int *fd) {
    char bytes[64 * KIB];
    if (read(*fd, bytes, sizeof(bytes)) == 0)
        close_fd(fd);
}

/* Whether the tree ends within this time. */
static bool ends_within(const SandboxInit *init, Outputs *outputs, uint64_t ms) {
    const uint64_t deadline = clock_ms() + ms;
    for (uint64_t left = ms;; left = deadline - MIN(clock_ms(), deadline)) {
        struct pollfd ready[] = {
            {outputs->fds[0], POLLIN, 0}, {outputs->fds[1], POLLIN, 0}, {init->channel, POLLIN, 0}};
        poll(ready, COUNT(ready), (int)left);
        if (ready[2].revents || left == 0)
            return ready[2].revents;
        for (size_t i = 0; i < COUNT(outputs->fds); i++)
            if (ready[i].revents)
                discard_some(&outputs->fds[i]);
    }
}

static ShutdownCause await_cause(const SandboxInit *init, int stop_signals) {
    Link *link = init->supervisor;
    for (;;) {
        Error error;
        const Message *message = link_wait(link, 0, &error);
        if (message && message->type == MESSAGE_agent_signal) {
            sandbox_init_signal(init, (int)message->agent_signal.number);
            continue;
        }
        if (message)
            return message->type == MESSAGE_launch_stop ? CAUSE_STOP : CAUSE_ORPHANED;
        if (error.code != ERROR_TIMED_OUT && error.code != ERROR_INTERRUPTED)
            return CAUSE_ORPHANED;
        struct pollfd ready[] = {{init->channel, POLLIN, 0},
                                 {stop_signals, POLLIN, 0},
                                 {link_fd(link), POLLIN, 0},
                                 {init->quota->timer, POLLIN, 0}};
        poll(ready, COUNT(ready), -1);
        if (ready[3].revents)
            quota_watch(init->quota);
        if (ready[0].revents || ready[1].revents)
            return ready[0].revents ? CAUSE_EXIT : CAUSE_ORPHANED;
    }
}

bool shutdown_await(const SandboxInit *init, const LaunchSpec *launch, Outputs *outputs,
                    int stop_signals) {
    const ShutdownCause cause = await_cause(init, stop_signals);
    if (cause == CAUSE_EXIT || (launch->command && ends_within(init, outputs, 0)))
        return true;
    if (launch->command ? cause == CAUSE_STOP : !ends_within(init, outputs, SERVER_GRACE_MS)) {
        sandbox_init_signal(init, SIGTERM);
        ends_within(init, outputs, launch->command ? COMMAND_GRACE_MS : SERVER_GRACE_MS);
    }
    return false;
}
