/*
 * The process between the launcher and the program. It builds the sandbox, reaps orphans, and ends
 * the whole tree when the program exits or the launcher is gone. With namespaces it is process 1,
 * so that the kernel ends the tree even if it is killed itself.
 */
#pragma once

#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/sandbox.h"

#include <sys/types.h>

typedef enum Start {
    START_RUNNING,
    START_FAILED,
    START_REFUSED,       /* by the evidence */
    START_NO_NAMESPACES, /* a lesser kind of sandbox may still work */
} Start;

typedef struct SandboxInit {
    pid_t pid;
    int channel; /* readable once the tree has ended */
    Quota *quota;
    Link *supervisor; /* is sent the egress listeners */
} SandboxInit;

/* Returns once the program was executed. Otherwise no process is left. */
Start sandbox_init_start(SandboxInit *init, Sandbox *sandbox, Error *error);
/* SIGTERM goes to the whole tree, and any other signal to the program's group. */
void sandbox_init_signal(const SandboxInit *init, int number);
/* Kills what is left of the tree, and returns the program's status as waitpid() has it. */
int sandbox_init_finish(SandboxInit *init);
/* Ends the init process itself too. */
void sandbox_init_reap(SandboxInit *init);
