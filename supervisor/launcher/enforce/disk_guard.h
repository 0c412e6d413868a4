/*
 * Keeps one sandbox from filling the disk that holds the audit log and the private homes.
 *
 * An ordinary user can set no disk quota, so the guard watches the disk's free space, which is
 * cheap, and measures the home only once that has fallen. When the disk is nearly full or the home
 * is over its limit, and it gets worse, the processes that write are killed. Reading and removing
 * go on working.
 *
 * A fast writer can fill the disk between two looks. For that there is a reserve: a file that holds
 * some room, and gives it up so that the log can record the `rm` that follows.
 */
#pragma once

#include "supervisor/launcher/enforce/writers.h"

typedef struct DiskGuard {
    const char *home;
    uint64_t home_limit;
    int reserve; /* also names the disk */
    bool in_memory;
    uint64_t floor;      /* less free space than this is "nearly full" */
    uint64_t free_bytes; /* at the last look */
    uint64_t home_bytes, free_when_measured;
    bool suspects; /* `writers` is from the last look */
    DiskWriters writers;
    uint64_t kills_for_disk, kills_for_home;
} DiskGuard;

/* `home` lies in an existing folder, and outlasts the guard. */
void disk_guard_open(DiskGuard *guard, const char *home, uint64_t home_limit);
/* Returns the milliseconds until the next look is due. */
uint64_t disk_guard_look(DiskGuard *guard);
/* After a command, before which this much was free. */
void disk_guard_settle(DiskGuard *guard, uint64_t free_before);
uint64_t disk_guard_free_bytes(const DiskGuard *guard);
void disk_guard_close(DiskGuard *guard);
