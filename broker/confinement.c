#include "broker/confinement.h"

bool broker_confine(const ChildStart *start, Error *error) {
    /* No file, no socket and no further system call: it works on the descriptors it is handed. */
    return confine(start, &(Confinement){0}, error);
}
