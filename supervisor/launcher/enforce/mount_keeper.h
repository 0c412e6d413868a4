/*
 * A server's launcher gives up its rights, and can then no longer enter the sandbox. So it first
 * leaves a keeper in the sandbox's mount namespace, to cover the secrets that appear later. That
 * sees only the sandbox's files, hears only the launcher, and can neither start nor signal a
 * process. It is outside the sandbox's process namespace, so the server cannot reach it.
 */
#pragma once

#include "supervisor/launcher/enforce/mounts.h"

typedef struct MountKeeper {
    pid_t pid; /* 0 if there is none */
    int socket;
} MountKeeper;

/* `mounts` is the sandbox's namespace. */
bool mount_keeper_start(MountKeeper *keeper, int mounts, const LaunchSpec *launch, Error *error);
/* As mounts_update(). */
bool mount_keeper_update(const MountKeeper *keeper, const Plan *plan, MountUpdate update,
                         Error *error);
void mount_keeper_end(MountKeeper *keeper);
