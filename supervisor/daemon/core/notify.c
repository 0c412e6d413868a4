#include "supervisor/daemon/core/notify.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/core/record.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#define REPEAT_MS 1000
#define MORE_TIME "EXTEND_TIMEOUT_USEC=30000000"

/* A process has one manager. */
static char *socket_name;
static Timer *repeat;

static void notify(const char *text) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t length = strnlen(socket_name, sizeof(address.sun_path));
    memcpy(address.sun_path, socket_name, length);
    if (address.sun_path[0] == '@') /* an abstract name */
        address.sun_path[0] = '\0';
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, text, strlen(text), MSG_NOSIGNAL, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        log_line("cannot notify the service manager at %s: %s", socket_name, strerror(errno));
}

static void on_synced(void *context, const char *problem) {
    const Supervisor *supervisor = context;
    if (supervisor->phase != PHASE_SERVING)
        return;
    if (!problem) {
        notify("READY=1\nSTATUS=Serving");
        return;
    }
    SCOPED(Buf) status = {0};
    buf_puts(&status, "STATUS=Waiting for the audit log: ");
    buf_put_visible(&status, str(audit_problem(supervisor) ? audit_problem(supervisor) : problem));
    notify(buf_text(&status));
    timer_start(repeat, REPEAT_MS);
}

static void on_repeat(void *context) {
    Supervisor *supervisor = context;
    if (supervisor->phase == PHASE_SERVING)
        store_sync(supervisor->store, on_synced, supervisor);
    else
        notify_stopping();
}

void notify_starting(Supervisor *supervisor) {
    const char *name = getenv("NOTIFY_SOCKET");
    /* One that started on demand has the variable of whatever ran the command. */
    if (!name || !*name || supervisor->on_demand)
        return;
    socket_name = xstrdup(name);
    unsetenv("NOTIFY_SOCKET");
    repeat = timer_new(on_repeat, supervisor);
    on_repeat(supervisor);
}

void notify_stopping(void) {
    if (!socket_name)
        return;
    notify("STOPPING=1\nSTATUS=Stopping\n" MORE_TIME);
    timer_start(repeat, REPEAT_MS);
}
