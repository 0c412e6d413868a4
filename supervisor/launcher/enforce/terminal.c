#include "supervisor/launcher/enforce/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

int terminal_attach(int root, LaunchSpec *launch, Error *error) {
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    const struct winsize size = {(uint16_t)launch->rows, (uint16_t)launch->columns};
    reach_as_account(launch); /* which then owns it */
    AUTO_CLOSE int master = openat(root, "dev/ptmx", flags);
    reach_as_launcher();
    bool made = master >= 0 && unlockpt(master) == 0 && ioctl(master, TIOCSWINSZ, &size) == 0;
    int *streams[] = {&launch->in, &launch->out, &launch->err};
    for (size_t i = 0; made && i < COUNT(streams); i++) {
        close_fd(streams[i]);
        made = (*streams[i] = ioctl(master, TIOCGPTPEER, flags)) >= 0;
    }
    if (made)
        return steal_fd(&master);
    error_errno(error, "cannot make a terminal");
    return -1;
}
