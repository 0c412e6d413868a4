/* postern-resolver: reads users' files and follows their paths, so that the supervisor need not. */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "supervisor/resolver/resolver.h"

static void on_supervisor_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_fatal("%s", fault);
    exit(0);
}

int main(int argc, char **argv) {
    const Confinement confinement = {
        .read = LIST("/"),
        .only_reads = true,
        .reads_as_root = true,
        .syscalls = LIST("openat", "openat2", "readlink", "readlinkat", "stat", "lstat", "fstat",
                         "newfstatat", "statx", "fstatfs", "access", "faccessat", "faccessat2",
                         "getdents64", "lseek", "getcwd"),
    };
    ChildStart start;
    Error error;
    if (!child_start_parse(&start, argc, argv)) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    if (!confine(&start, &confinement, &error))
        log_fatal("%s", error.text);
    resolver_state.supervisor =
        link_new(CHILD_LINK_FD, ROLE_RESOLVER, ROLE_SUPERVISOR,
                 &(LinkHandler){resolver_serve, on_supervisor_closed, &start.service_user});
    link_send(resolver_state.supervisor, ready);
    return event_base_dispatch(loop()) < 0;
}
