#include "auditd/console/confinement.h"

#include "auditd/db/descriptors.h"

/* It can open nothing, so the signing key is out of reach even on a kernel without Landlock. */
bool console_confine(const ChildStart *start, Error *error) {
    const Confinement confinement = {
        .syscalls = LIST("accept4", "pipe2", DESCRIPTORS_SYSCALLS),
    };
    return confine(start, &confinement, error);
}
