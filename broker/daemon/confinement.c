#include "broker/daemon/confinement.h"

bool broker_confine(const ChildStart *start, Error *error) {
    /* No file and no socket of its own: it works on the descriptors it is handed. */
    return confine(start, &(Confinement){.syscalls = LIST("accept4")}, error);
}
