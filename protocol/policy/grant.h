/* Saved approvals, as auditd holds them in SPACE_GRANT. */
#pragma once

#include "protocol/config/rule.h"
#include "protocol/ipc/store.h"

typedef struct Grant {
    Rule *rule; /* an allow */
    char *id, *approver;
} Grant;

typedef VEC(Grant) Grants;

/* Adds those that hold in `scope`, which is session_open's. Any that is malformed, of another
 * version or not an allow is left out. */
void grants_read(Grants *out, const StoreEntry *entries, size_t count, const char *scope);
void grants_clear(Grants *grants);
DEFINE_SCOPED(Grants, grants_clear)
