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
/* An overlay remembers that a name was missing, and would never find what the user installs later.
 * This makes each forget. It needs the sandbox's mount namespace, and the right to mount there. */
void layers_forget(const Plan *plan);
