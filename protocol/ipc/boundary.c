#include "protocol/ipc/boundary.h"

const char *boundary_kind_name(BoundaryKind kind) {
    static const char *const names[] = {"host", "path", "push", "outside", "program"};
    return names[kind];
}
