/* The file system that a sandbox with namespaces sees. */
#pragma once

#include "supervisor/launcher/enforce/home.h"

typedef struct MountSource {
    const char *path; /* in the sandbox */
    int copy;
    bool folder;
} MountSource;
typedef struct MountSources {
    VEC(MountSource) list;
    PrivateHome home;
} MountSources;

/* Before the pivot: copies the mounts of all that the plan allowed paths. */
bool mounts_gather(const Plan *plan, MountSources *sources, Error *error);
/* After it: fills the empty root, covers what is protected, and seals it. Empties `sources`. */
bool mounts_build(const Plan *plan, MountSources *sources, Error *error);

/* The devices that every sandbox may use. */
extern const List sandbox_devices;
