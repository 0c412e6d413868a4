/* postern-auditd: the only writer of the audit log and the saved state. */
#include "auditd/daemon/daemon.h"
#include "auditd/daemon/examine.h"
#include "auditd/daemon/repair.h"
#include "auditd/store/confinement.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/ipc/health.h"

#include <unistd.h>

int main(int argc, char **argv) {
    Error error;
    ChildStart start;
    record_this_host();
    if (child_start_parse(&start, argc, argv)) {
        if (!auditd_confine(&start, &error))
            log_fatal("%s", error.text);
        return daemon_run(start.folder);
    }
    if (argc > 1 && streq(argv[1], HEALTH_EXAMINE))
        return examine_main(argc > 2);
    if (argc == 5 && list_has(LIST(REPAIR_RECOVER, REPAIR_RESET_STATE, REPAIR_ROTATE), argv[1]))
        return (int)repair_main(argv[1], argv[2], argv[3][0] ? argv[3] : NULL,
                                argv[4][0] ? argv[4] : NULL);

    /* Anything else is a person's command. */
    argv[0] = executable_path("postern-query");
    execv(argv[0], argv);
    error_errno(&error, "Postern's executables must lie in one folder: cannot run %s", argv[0]);
    log_fatal("%s", error.text);
}
