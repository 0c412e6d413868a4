#include "supervisor/cli/signals.h"

#include "protocol/base/log.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

static sigset_t ending_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;
        /* One that the caller ignores, as nohup does, would be queued once it is blocked. */
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    return set;
}

int signals_hold(void) {
    sigset_t set = ending_signals();
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0)
        log_fatal("cannot watch for signals: %s", strerror(errno));
    signal(SIGPIPE, SIG_IGN);
    return fd;
}

void signals_release(int fd) {
    sigset_t set = ending_signals();
    close_fd(&fd);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}
