/*
 * The user's package caches, copy on write. Each is an overlay with the real folder at the bottom.
 *
 * What sandboxes write is kept beside their private home, in HOME.layers/SLOT/CACHE/upper. Two
 * overlays must never share an upper folder, so a sandbox locks the first free slot for its life,
 * and has the other slots as read-only layers between its own and the real cache. It therefore
 * finds what any sandbox of that home has downloaded.
 */
#pragma once

#include "supervisor/launcher/enforce/mounts.h"

/* Before the pivot: adds a source for each of the plan's caches and runtimes. `home` is the private
 * home's real path. The slot's lock is a descriptor that stays open until the process ends. */
bool layers_gather(const Plan *plan, const char *home, MountSources *sources, Error *error);

/* The launcher's hold on one sandbox's overlays. Zeroed at first. */
typedef struct Overlays {
    bool opened;
    VEC(int) contexts;
} Overlays;

/* An overlay remembers that a name was missing. This has each look again, so that what the user has
 * installed since shows. `mounts` is the sandbox's namespace. */
void overlays_forget(Overlays *overlays, const Plan *plan, int mounts);
void overlays_close(Overlays *overlays);
