#include "supervisor/launcher/enforce/quota.h"

#include "protocol/ipc/homes.h"
#include "supervisor/launcher/enforce/namespaces.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define DEFAULT_MAX_TMP ((uint64_t)4096 * MIB)
#define DEFAULT_HOME ((uint64_t)16384 * MIB)
/* Empty files use memory too. */
#define BYTES_PER_INODE (4 * KIB)
#define MIN_INODES 4096
#define FIRST_LOOK_MS 10

/* The launch's own, or the default for this machine. */
static uint64_t quota_memory(const LaunchSpec *launch) {
    struct sysinfo machine = {0};
    sysinfo(&machine);
    return launch->memory ?: (uint64_t)machine.totalram * machine.mem_unit / 4 * 3;
}

/* So that /tmp and /dev/shm fill before the memory does, which would leave no room for `rm`. */
static uint64_t quota_tmp_bytes(const LaunchSpec *launch) {
    return launch->tmp_bytes ?: MIN(quota_memory(launch) / 3, DEFAULT_MAX_TMP);
}

bool quota_mount_tmpfs(const LaunchSpec *launch, const char *path, Error *error) {
    const uint64_t bytes = quota_tmp_bytes(launch);
    AUTO_FREE char *size = xprintf("%" PRIu64, bytes);
    AUTO_FREE char *inodes = xprintf("%" PRIu64, MAX(bytes / BYTES_PER_INODE, MIN_INODES));
    return mount_new("tmpfs", path, LIST("size", size, "nr_inodes", inodes), error);
}

static void look_again_in(const Quota *quota, uint64_t ms) {
    const struct itimerspec due = {.it_value = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000}};
    timerfd_settime(quota->timer, 0, &due, NULL);
}

void quota_open(Quota *quota, const LaunchSpec *launch) {
    *quota = (Quota){.timer = -1};
    if (!launch->sandbox)
        return;
    quota->launch = launch;
    cgroup_create(&quota->cgroup, quota_memory(launch), MAX_SANDBOX_PROCESSES, IGNORE_ERROR);
    homes_note_use(launch->home, launch->workspace);
    disk_guard_open(&quota->disk, launch->home, launch->home_bytes ?: DEFAULT_HOME);
    quota->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    look_again_in(quota, FIRST_LOOK_MS);
}

/* Only a dumpable process owns its files in /proc. */
static bool volunteer_for_oom_kill(void) {
    const int dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    prctl(PR_SET_DUMPABLE, dumpable == 1, 0, 0, 0);
    return write(fd, "1000", 4) == 4;
}

/* For a sandbox without namespaces, whose processes are counted with all of its account's. */
static void limit_forks(void) {
    struct sysinfo machine = {0};
    struct rlimit limit;
    if (sysinfo(&machine) < 0 || getrlimit(RLIMIT_NPROC, &limit) < 0)
        return;
    limit.rlim_max = MIN(limit.rlim_max, (rlim_t)machine.procs + MAX_SANDBOX_PROCESSES);
    limit.rlim_cur = MIN(limit.rlim_cur, limit.rlim_max);
    setrlimit(RLIMIT_NPROC, &limit);
}

bool quota_enter(const Quota *quota, Error *error) {
    if (!quota->launch)
        return true;
    volunteer_for_oom_kill(); /* some containers forbid it */
    limit_forks();
    return cgroup_join(&quota->cgroup, error);
}

void quota_losses(const Quota *quota, Strings *losses) {
    if (quota->launch && quota->launch->memory && !quota->cgroup.memory)
        strings_add(losses, "no cgroup: sandbox.memory has no effect; see `postern doctor`");
}

void quota_watch(Quota *quota) {
    look_again_in(quota, disk_guard_look(&quota->disk));
}

QuotaMark quota_mark(const Quota *quota) {
    if (!quota->launch)
        return (QuotaMark){0};
    return (QuotaMark){quota->cgroup.memory ? cgroup_memory_kills(&quota->cgroup)
                                            : (uint64_t)kernel_counter("/proc/vmstat", "oom_kill"),
                       cgroup_refused_forks(&quota->cgroup), quota->disk.kills_for_disk,
                       quota->disk.kills_for_home, disk_guard_free_bytes(&quota->disk)};
}

static const char *section_of(const LaunchSpec *launch) {
    return launch->agent     ? "the agent's sandbox"
           : launch->command ? "commands.sandbox"
                             : "the server's sandbox";
}

static void explain_memory(const Quota *quota, bool failed, Strings *notes) {
    if (quota->cgroup.memory)
        strings_add_owned(notes,
                          xprintf("The sandbox ran out of memory, so a process in it was "
                                  "killed. Its limit of %" PRIu64 " MiB counts the files in "
                                  "/tmp too. The user can raise %s.memory.",
                                  quota_memory(quota->launch) / MIB, section_of(quota->launch)));
    else if (failed)
        strings_add(notes, "The machine ran out of memory meanwhile, and a sandbox's processes are "
                           "the first to be killed for that.");
}

static void explain_disk(const Quota *quota, QuotaMark since, bool failed, Strings *notes) {
    const DiskGuard *disk = &quota->disk;
    const bool wrote = disk->free_bytes + MIB < since.free_bytes;
    if (disk->kills_for_disk > since.kills_for_disk ||
        (failed && wrote && disk->free_bytes < disk->floor))
        strings_add_owned(notes, xprintf("The disk that holds the private home and the audit log "
                                         "is nearly full. Its last %" PRIu64 " MiB are kept for "
                                         "the log, so a process that goes on writing is killed. "
                                         "Remove some files: `rm` still works.",
                                         disk->floor / MIB));
    else if (disk->kills_for_home > since.kills_for_home ||
             (wrote && disk->home_bytes > disk->home_limit))
        strings_add_owned(notes, xprintf("The sandbox's private home is over its limit of %" PRIu64
                                         " MiB, so a process that goes on filling it is killed. "
                                         "Remove files from $HOME, or the user can raise "
                                         "%s.homeBytes.",
                                         disk->home_limit / MIB, section_of(quota->launch)));
}

void quota_explain(Quota *quota, QuotaMark since, bool failed, Strings *notes) {
    if (!quota->launch)
        return;
    const QuotaMark now = quota_mark(quota);
    disk_guard_settle(&quota->disk, since.free_bytes);
    if (now.memory_kills > since.memory_kills)
        explain_memory(quota, failed, notes);
    if (now.refused_forks > since.refused_forks)
        strings_add(notes,
                    "The sandbox reached its limit of " SPELL(
                        MAX_SANDBOX_PROCESSES) " processes and threads, which no setting raises.");
    explain_disk(quota, since, failed, notes);
}

void quota_close(Quota *quota) {
    if (!steal(&quota->launch))
        return;
    cgroup_remove(&quota->cgroup);
    disk_guard_close(&quota->disk);
    close_fd(&quota->timer);
}
