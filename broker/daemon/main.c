#include "broker/daemon/confinement.h"
#include "broker/daemon/core/broker.h"
#include "broker/daemon/frontend/supervisor_link.h"
#include "protocol/base/log.h"

int main(int argc, char **argv) {
    ChildStart start;
    Error error;
    if (!child_start_parse(&start, argc, argv)) {
        log_line("this program is started by postern-supervisor; see `postern --help`");
        return 2;
    }
    if (!broker_confine(&start, &error))
        log_fatal("%s", error.text);
    broker_start(CHILD_LINK_FD);
    return event_base_dispatch(loop()) < 0;
}
