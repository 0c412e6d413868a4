/*
 * Control groups, which bound the memory and the processes of one sandbox.
 *
 * A sandbox's cgroup lies below the one that Postern was started in, so whatever limits Postern
 * also limits it. Version 1 has a tree for each controller, and serves root. Version 2 has one
 * tree, in which a cgroup that holds processes cannot share its controllers: see cgroup_delegate().
 */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

#define CGROUP_FIX                                                                                 \
    "use cgroup v2 with systemd's user manager or a delegated cgroup (Delegate=yes), or run as "   \
    "root with /sys/fs/cgroup writable"

typedef struct Cgroup {
    char *memory;                   /* its folder; NULL without a cgroup */
    char *pids;                     /* a second folder, in version 1 */
    bool unified;                   /* version 2 */
    int join[2];                    /* opened by the maker, whose rights the kernel goes by */
    int memory_events, pids_events; /* kept open, since each command reads them twice */
} Cgroup;

/* Once, before this process has children. In version 2 it moves to a leaf of its cgroup, so that
 * sandboxes can have theirs beside it. If that cgroup is shared or another's, it first asks systemd
 * for a scope. A failure shows in cgroup_create(). */
void cgroup_delegate(void);

/* Makes a cgroup that belongs to this process. There is no swap beyond `memory_bytes`. */
bool cgroup_create(Cgroup *cgroup, uint64_t memory_bytes, uint64_t processes, Error *error);
/* Moves the caller in, which must have one thread. True without a cgroup. */
bool cgroup_join(const Cgroup *cgroup, Error *error);
/* How many processes the kernel has killed in it for memory, and how many forks it has refused. */
uint64_t cgroup_memory_kills(const Cgroup *cgroup);
uint64_t cgroup_refused_forks(const Cgroup *cgroup);
/* Removes it if it is empty and the caller still may. */
void cgroup_remove(Cgroup *cgroup);
/* Removes the empty cgroups that cgroup_create() made for processes which have gone. */
void cgroups_sweep(void);

/* The number after `key` on a line of one of the kernel's "KEY NUMBER" files, or -1. */
int64_t kernel_counter(const char *path, const char *key);
