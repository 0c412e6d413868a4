#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "supervisor/exporter/exporter.h"

int main(int argc, char **argv) {
    Error error;
    ChildStart account;
    if (!child_start_parse(&account, argc, argv)) {
        log_line("this is a part of Postern: run `postern metrics --listen`");
        return 2;
    }
    if (!confine(&account, &(Confinement){.syscalls = LIST("accept4")}, &error))
        log_fatal("%s", error.text);
    return exporter_run(CHILD_LINK_FD);
}
