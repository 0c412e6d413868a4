/* What this kernel offers a sandbox, and what is lost where it offers less. */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

#define NAMESPACES_FIX                                                                             \
    "allow user namespaces: on Ubuntu with an AppArmor profile for postern-launcher, in a "        \
    "container with seccomp and system paths unconfined; Linux 5.12 or later is needed"

typedef enum ProtectionLevel {
    PROTECTION_NONE,    /* nothing starts, unless it has "sandbox": false */
    PROTECTION_REDUCED, /* it starts, with losses */
    PROTECTION_FULL,
} ProtectionLevel;

/* Both are static sentences. */
typedef struct Loss {
    const char *what, *fix;
} Loss;

typedef struct Probe {
    bool namespaces, seccomp;
    int landlock_abi;         /* 0 for none */
    const char *no_monitor;   /* from monitor_obstacle() */
    Error namespaces_problem; /* the step that failed, if one did */
    ProtectionLevel level;
    Loss losses[12];
    size_t loss_count;
} Probe;

/* Really tries each feature as this account, in a child that it waits for by its pid: a few
 * milliseconds. Only root can name another account than its own. */
void probe_run(Probe *probe, uid_t uid, gid_t gid);
/* Works out `level` and `losses` from the first four fields. */
void probe_assess(Probe *probe);
/* "none", "reduced" or "full". */
const char *protection_level_name(ProtectionLevel level);
