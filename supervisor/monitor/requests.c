/* Answering calls, and keeping those that must wait. */
#include "supervisor/monitor/request.h"

#include "protocol/base/clock.h"
#include "supervisor/monitor/caller.h"
#include "supervisor/monitor/receiver.h"
#include "supervisor/monitor/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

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

static Answer examine(const struct seccomp_notif *notice, const Author *author, unsigned tries) {
    Request request = {listener, *notice, .author = author};
    if (!request.author) /* its launch may be on its way */
        return tries < MAX_TRIES_FOR_AUTHOR ? ANSWER_LATER : -EACCES;
    current = &request;
    const Answer answer = call_answer(&request);
    current = NULL;
    current_is_parked = false;
    return answer;
}

static bool is_awaited(const Parked *parked) {
    return receiver_is_running() &&
           ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &parked->notice.id) == 0;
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
    const struct seccomp_notif *notice = &parked->notice;
    Answer answer = is_awaited(parked)
                        ? examine(notice, author_of((pid_t)notice->pid), parked->tries)
                        : ANSWER_NONE;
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

/* A burst is too short for a thread's id to pass to another, and no author ends within one. */
static void serve(const struct seccomp_notif *notice, bool in_burst) {
    static const Author *author;
    if (!in_burst || !author)
        author = author_of((pid_t)notice->pid);
    if (in_burst)
        steps_set_burst(true);
    const Answer answer = examine(notice, author, 0);
    if (answer == ANSWER_LATER)
        parked_wait(parked_new(notice));
    else
        reply(notice->id, answer);
}

static void end_burst(void) {
    steps_set_burst(false);
}

void requests_serve(int fd) {
    listener = fd;
    receiver_start(listener, &(ReceiverCalls){serve, end_burst});
}

void requests_stop(void) {
    receiver_stop();
}
