/* postern-git: see courier.h. */
#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "supervisor/git/courier/courier.h"
#include "supervisor/git/gate/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static Link *start_gate(const ChildStart *start) {
    int ends[2];
    Error error;
    if (!link_pair(ends, &error))
        log_fatal("%s", error.text);
    const pid_t pid = fork();
    if (pid < 0)
        log_fatal("cannot start git's gate: %s", strerror(errno));
    close(ends[pid == 0 ? 0 : 1]);
    if (pid > 0)
        return link_new(ends[0], ROLE_GIT, ROLE_GIT_GATE, NULL);
    close(CHILD_LINK_FD);
    if (!confine(start, &(Confinement){0}, &error))
        log_fatal("%s", error.text);
    gate_serve(ends[1]);
    _exit(0);
}

static sem_t watching;

/* The courier's children are killed when it exits, whatever it was waiting for. */
static void *exit_when_closed(void *connection) {
    struct pollfd ends[] = {{*(int *)connection, POLLRDHUP}, {CHILD_LINK_FD, POLLRDHUP}};
    sem_post(&watching);
    TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1));
    _exit(0);
}

int main(int argc, char **argv) {
    static Courier courier = {.to = -1, .from = -1};
    static int connection;
    ChildStart start;
    Error error;
    pthread_t watcher;
    if (!child_start_parse(&start, argc, argv)) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    courier.gate = start_gate(&start);
    log_with_time();
    signal(SIGPIPE, SIG_IGN);
    if (!child_become_user(&start, &error))
        log_fatal("%s", error.text);
    courier.said = memfd_create("said", MFD_CLOEXEC);
    if (courier.said < 0 || fcntl(CHILD_LINK_FD, F_SETFD, FD_CLOEXEC) < 0 || chdir("/") < 0)
        log_fatal("cannot set up the process: %s", strerror(errno));
    courier.supervisor = link_new(CHILD_LINK_FD, ROLE_GIT, ROLE_SUPERVISOR, NULL);
    link_send(courier.supervisor, ready);
    Message *first = link_wait(courier.supervisor, -1, &error);
    if (!first || first->type != MESSAGE_git_connection)
        return 0;
    connection = steal_fd(&first->git_connection.socket);
    link_send(courier.gate, git_connection, fcntl(connection, F_DUPFD_CLOEXEC, 0));
    /* A thread may hold a lock while it starts, which a child forked then could never take. */
    if (sem_init(&watching, 0, 0) < 0 ||
        pthread_create(&watcher, NULL, exit_when_closed, &connection) != 0 ||
        TEMP_FAILURE_RETRY(sem_wait(&watching)) < 0)
        log_fatal("cannot start a thread");
    courier_serve(&courier);
    /* The gate may still be passing on the last words. */
    while (link_wait(courier.gate, -1, &error))
        continue;
    _exit(0);
}
