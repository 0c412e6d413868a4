/*
 * What one sandbox may use of the machine: memory, processes and disk.
 *
 * The launcher opens the quota before it forks the init process, which enters it. While the sandbox
 * runs, the launcher calls quota_watch() whenever `timer` is readable. It takes a mark before each
 * command, and afterwards asks which limits were met since.
 */
#pragma once

#include "protocol/confine/cgroup.h"
#include "supervisor/launcher/enforce/disk_guard.h"
#include "supervisor/launcher/plan/account.h"

#define MAX_SANDBOX_PROCESSES 8192

typedef struct Quota {
    const LaunchSpec *launch; /* NULL if there is no sandbox, and so no limit */
    Cgroup cgroup;
    DiskGuard disk;
    int timer; /* -1 without a sandbox */
} Quota;

typedef struct QuotaMark {
    uint64_t memory_kills, refused_forks, kills_for_disk, kills_for_home, free_bytes;
} QuotaMark;

/* Cannot fail: without a cgroup, the sandbox is still the kernel's first pick when memory ends. */
void quota_open(Quota *quota, const LaunchSpec *launch);
/* In the init process, while it has the launcher's descriptors and the machine's /proc. */
bool quota_enter(const Quota *quota, Error *error);
/* Adds a sentence if the config sets a limit that cannot be kept. */
void quota_losses(const Quota *quota, Strings *losses);
void quota_watch(Quota *quota);
QuotaMark quota_mark(const Quota *quota);
/* After every command or server: adds a sentence for each limit that was met since the mark. */
void quota_explain(Quota *quota, QuotaMark since, bool failed, Strings *notes);
/* Once the sandbox's processes have gone. */
void quota_close(Quota *quota);

/* Mounts /tmp or /dev/shm, with the launch's size. */
bool quota_mount_tmpfs(const LaunchSpec *launch, const char *path, Error *error);
