#include "supervisor/monitor/receiver.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "supervisor/monitor/caller.h"
#include "supervisor/monitor/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Linux 6.6: caller and monitor take turns on one processor, and neither has another to wake. */
#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL
/* Calls come in bursts, and the loop's other work waits for a pause in one, or for its end. */
#define BURST_MS 10
#define PAUSE_MS 1
#define CALLS_IN_A_ROW 32

static int listener, passed[2];
static ReceiverCalls calls;
static struct event *arrivals;

/* The loop holds the lock, but lets go once it has named a thread for the receiver to serve. */
static pthread_mutex_t state = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t served_directly;

static struct {
    uint32_t thread;
    unsigned calls;
    bool in_burst;
} last;

static void serve(const struct seccomp_notif *notice) {
    const bool again = notice->pid == last.thread;
    last.thread = notice->pid;
    last.calls = again ? last.calls + 1 : 1;
    calls.serve(notice, again && last.in_burst);
    last.in_burst = true;
}

/* False once no process is left under the filter. */
static bool receive(struct seccomp_notif *notice) {
    for (struct pollfd left = {listener}; !(left.revents & POLLHUP); poll(&left, 1, 0)) {
        *notice = (struct seccomp_notif){0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, notice) == 0)
            return true;
        if (errno != ENOENT && errno != EINTR) /* a signal took the call back */
            log_fatal("cannot receive a call: %s", strerror(errno));
    }
    return false;
}

/* The loop lets go just after it has answered, but the caller may be quicker. */
static bool take_state(void) {
    const uint64_t until_us = clock_us() + (uint64_t)PAUSE_MS * 1000;
    const struct timespec until = {(time_t)(until_us / 1000000), (long)(until_us % 1000000) * 1000};
    return pthread_mutex_clocklock(&state, CLOCK_MONOTONIC, &until) == 0;
}

static void *receive_all(void *context UNUSED) {
    for (struct seccomp_notif notice; receive(&notice);) {
        if (notice.pid && notice.pid == served_directly && take_state()) {
            serve(&notice);
            pthread_mutex_unlock(&state);
        } else if (TEMP_FAILURE_RETRY(write(passed[1], &notice, sizeof(notice))) < 0) {
            log_fatal("cannot pass a call on: %s", strerror(errno));
        }
    }
    return NULL;
}

static void serve_passed(void) {
    struct seccomp_notif notices[16];
    const ssize_t size = read(passed[0], notices, sizeof(notices));
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*notices); i++)
        serve(&notices[i]);
}

/* Until another thread calls, or there is a message, or the burst is over. */
static void stand_still(struct pollfd ready[2]) {
    pthread_mutex_unlock(&state);
    poll(ready, 2, BURST_MS);
    served_directly = 0;
    pthread_mutex_lock(&state);
}

static void on_arrival(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    struct pollfd ready[] = {{passed[0], POLLIN, 0}, {link_fd(monitor.link), POLLIN, 0}};
    const uint64_t until = clock_ms() + BURST_MS;
    do {
        if (last.calls >= CALLS_IN_A_ROW && caller_has_handlers((pid_t)last.thread))
            last.calls = 0;
        served_directly = last.calls >= CALLS_IN_A_ROW ? last.thread : 0;
        serve_passed();
        if (served_directly && served_directly == last.thread) {
            stand_still(ready);
            break;
        }
        served_directly = 0;
    } while (clock_ms() < until && poll(ready, COUNT(ready), PAUSE_MS) > 0 && !ready[1].revents);
    last.in_burst = false;
    calls.end_burst();
}

void receiver_start(int fd, const ReceiverCalls *given) {
    pthread_t thread;
    listener = fd;
    calls = *given;
    ioctl(listener, SET_LISTENER_FLAGS, SYNC_WAKE_UP);
    mallopt(M_ARENA_MAX, 1); /* what one thread frees, the other can use */
    pthread_mutex_lock(&state);
    if (pipe2(passed, O_CLOEXEC) < 0 || (errno = pthread_create(&thread, NULL, receive_all, NULL)))
        log_fatal("cannot start to receive calls: %s", strerror(errno));
    arrivals = must(event_new(loop(), passed[0], EV_READ | EV_PERSIST, on_arrival, NULL));
    event_add(arrivals, NULL);
}

void receiver_stop(void) {
    if (arrivals)
        event_free(steal(&arrivals));
}

bool receiver_is_running(void) {
    return arrivals != NULL;
}
