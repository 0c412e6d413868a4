/* Receiving calls, answering them, and keeping those that must wait. */
#include "supervisor/monitor/request.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "supervisor/monitor/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

/* Linux 6.6: caller and monitor take turns on one processor, and neither has another to wake. */
#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL
/* Calls come in bursts. Within one, poll() waits for the next, since epoll loses that turn-taking.
 */
#define BURST_MS 10
#define MAX_RETRY_MS 16
#define MAX_TRIES_FOR_AUTHOR 512
/* Makes the kernel deliver the signal, and then restart the call or fail it as the handler asks. */
#define RESTART_AFTER_SIGNAL 512

struct Parked {
    struct seccomp_notif notice;
    Timer *retry; /* for a call that would block */
    unsigned tries;
    bool process_was_signalled;
};

static int listener = -1;
static struct event *arrivals;
static const Request *current;
static bool current_is_parked;

static void reply(uint64_t id, Answer answer) {
    struct seccomp_notif_resp response = {.id = id};
    if (answer == ANSWER_NONE)
        return;
    if (answer == ANSWER_GO_ON)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (answer < 0)
        response.error = (int)answer;
    else
        response.val = answer;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response); /* fails if the caller was killed */
}

/* The caller runs on while the monitor still has its copy. It cannot meet ETXTBSY for that, since
 * the copy is closed before the monitor serves its execve(). */
Answer request_give(const Request *request, int fd, bool close_on_exec) {
    struct seccomp_notif_addfd gift = {.id = request->notice.id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (uint32_t)fd,
                                       .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    return ioctl(request->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0 ? -errno : ANSWER_NONE;
}

Answer request_heed(const Request *request, Objection objection) {
    AUTO_FREE char *reason = objection.reason;
    if (objection.stance == STANCE_ALLOW)
        return 0;
    if (current_is_parked)
        return ANSWER_NONE;
    if (reason)
        author_note(request->author, reason);
    return -(objection.number ?: EACCES);
}

static Answer examine(const struct seccomp_notif *notice, unsigned tries) {
    Request request = {listener, *notice, .author = author_of((pid_t)notice->pid)};
    if (!request.author) /* its launch may be on its way */
        return tries < MAX_TRIES_FOR_AUTHOR ? ANSWER_LATER : -EACCES;
    current = &request;
    const Answer answer = call_answer(&request);
    current = NULL;
    current_is_parked = false;
    return answer;
}

static bool is_awaited(const Parked *parked) {
    return arrivals && ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &parked->notice.id) == 0;
}

/* A signal for the whole process that is still there a while later was left to this thread. */
static bool is_interrupted(Parked *parked) {
    const bool before = parked->process_was_signalled;
    return caller_is_signalled((pid_t)parked->notice.pid, &parked->process_was_signalled) ||
           (before && parked->process_was_signalled && parked->tries > 4);
}

static void parked_finish(Parked *parked, Answer answer) {
    reply(parked->notice.id, answer);
    timer_free(parked->retry);
    free(parked);
}

static void on_retry(void *parked) {
    parked_retry(parked);
}

static void parked_wait(Parked *parked) {
    parked->retry = parked->retry ?: timer_new(on_retry, parked);
    if (parked->tries++ == 0)
        timer_yield(parked->retry);
    else
        timer_start(parked->retry, MIN(parked->tries - 1, MAX_RETRY_MS));
}

static Parked *parked_new(const struct seccomp_notif *notice) {
    Parked *parked = NEW(Parked);
    parked->notice = *notice;
    return parked;
}

Parked *request_park(void) {
    current_is_parked = true;
    return parked_new(&current->notice);
}

void parked_retry(Parked *parked) {
    Answer answer = is_awaited(parked) ? examine(&parked->notice, parked->tries) : ANSWER_NONE;
    if (answer == ANSWER_LATER && is_interrupted(parked))
        answer = -RESTART_AFTER_SIGNAL;
    if (answer == ANSWER_LATER)
        parked_wait(parked);
    else
        parked_finish(parked, answer);
}

void parked_refuse(Parked *parked, int number) {
    parked_finish(parked, -number);
}

static void serve_one(void) {
    struct seccomp_notif notice = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) {
        if (errno != ENOENT && errno != EINTR) /* a signal took the call back */
            log_fatal("cannot receive a call: %s", strerror(errno));
        return;
    }
    const Answer answer = examine(&notice, 0);
    if (answer == ANSWER_LATER)
        parked_wait(parked_new(&notice));
    else
        reply(notice.id, answer);
}

static void on_arrival(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    struct pollfd ready[] = {{listener, POLLIN, 0}, {link_fd(monitor.link), POLLIN, 0}};
    const uint64_t until = clock_ms() + BURST_MS;
    while (poll(ready, COUNT(ready), BURST_MS) > 0) {
        if (ready[0].revents & POLLIN)
            serve_one();
        else if (ready[0].revents)
            event_del(arrivals); /* no process is left under the filter */
        if (ready[0].revents != POLLIN || ready[1].revents || clock_ms() >= until)
            return;
    }
}

void requests_serve(int fd) {
    listener = fd;
    ioctl(listener, SET_LISTENER_FLAGS, SYNC_WAKE_UP);
    arrivals = must(event_new(loop(), listener, EV_READ | EV_PERSIST, on_arrival, NULL));
    event_add(arrivals, NULL);
}

void requests_stop(void) {
    if (arrivals)
        event_free(steal(&arrivals));
}
