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
/* After it: fills the empty root, covers what is protected, and seals it. Empties `sources`.
 * `tmp` is a mount for /tmp, or -1 for a new one, and is left open on what was mounted there. */
bool mounts_build(const Plan *plan, MountSources *sources, int *tmp, Error *error);

typedef enum MountUpdate {
    UPDATE_MASKS, /* only as masks_put_at_once() */
    UPDATE_MISSING,
    UPDATE_PINS_TOO, /* a pin does not show, so the caller says whether any may be missing */
} MountUpdate;

/* In a sandbox that was built by an earlier plan: covers what this one protects, and it does not.
 */
bool mounts_update(const Plan *plan, MountUpdate update, Error *error);

/* The devices that every sandbox may use. */
extern const List sandbox_devices;
