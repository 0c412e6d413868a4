/* One sandbox, of whichever kind the kernel allows. */
#pragma once

#include "supervisor/launcher/enforce/egress_listeners.h"
#include "supervisor/launcher/enforce/monitor_start.h"
#include "supervisor/launcher/enforce/quota.h"
#include "supervisor/launcher/enforce/shared_tmp.h"
#include "supervisor/launcher/plan/plan.h"

typedef enum SandboxKind {
    SANDBOX_NAMESPACES,
    SANDBOX_LANDLOCK, /* and seccomp */
    SANDBOX_OPEN,     /* "sandbox": false */
} SandboxKind;

typedef struct Sandbox {
    const Plan *plan;
    const char *user;
    SandboxKind kind;
    bool monitored;
    pid_t monitor;               /* in the init process, where that is its parent; else 0 */
    char *home, *tmp, *settings; /* as the program sees them; an open sandbox has no settings */
    SharedTmp *shared_tmp;
    EgressListeners listeners; /* known in the init process alone */
    bool loopback;             /* also: it shares the machine's, as outer.h says */
    Quota quota;
    Strings losses;
    int run_socket; /* of an agent, or of a command with `tools` */
} Sandbox;

/* Makes the folders that this kind needs, or refuses it. May be called again for a lesser kind. */
bool sandbox_prepare(Sandbox *sandbox, SandboxKind kind, Error *error);
void sandbox_clear(Sandbox *sandbox);

/* In the init process: enters the Landlock domain that it shares with its monitor. */
bool sandbox_confine_monitor(const Sandbox *sandbox, const MonitorFiles *files, Error *error);
/* In the init process, once it is the account: Landlock and the filter, which programs inherit. */
bool sandbox_confine(const Sandbox *sandbox, Error *error);
/* In a program's own process: all else that comes before exec. */
bool sandbox_enter(const Sandbox *sandbox, Error *error);
void sandbox_environment(const Sandbox *sandbox, Strings *env);
