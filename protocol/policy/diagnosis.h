/*
 * Tells from a failed program's last words whether its sandbox was the likely cause.
 *
 * The words are the program's, so a diagnosis is advice and never a decision. It names the setting
 * that would help, and is silent about a failure that would have happened outside too.
 */
#pragma once

#include "protocol/config/protect.h"

/* What a path is outside the sandbox. */
typedef enum Presence {
    PRESENCE_NONE = '-',
    PRESENCE_PRIVATE = 'p', /* another user's */
    PRESENCE_PUBLIC = 'r',  /* another user's, and anyone may read it */
    PRESENCE_OWN = 'o',
} Presence;

typedef struct FailedProgram {
    const WorkspaceContext *ctx;
    const Protections *protections;
    const SandboxConfig *sandbox;
    const char *setting; /* the config's key for `sandbox` */
    List granted;        /* its sandbox.read and sandbox.write, expanded */
    const char *command; /* "" for a server */
    const char *cwd;
    uint64_t status;
    List refusals; /* what the result says already */
    Str output;
    Presence (*look)(void *context, const char *path);
    void *context;
} FailedProgram;

/* Adds a note of a sentence or two for each kind of cause, and at most three. */
void diagnose(const FailedProgram *failed, Strings *notes);
