#include "supervisor/launcher/enforce/writers.h"

#include "protocol/base/file.h"
#include "protocol/confine/cgroup.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Less than this between two looks is a log line, and fills nothing. */
#define MIN_WRITTEN (64 * KIB)
/* Fields of /proc/PID/stat, counted from the one after the name. */
enum {
    FIELD_PARENT = 1,
    FIELD_SYSTEM_TICKS = 12,
    FIELD_STARTED = 19
};

/* Leaves in `bytes` a guess from its time in the kernel, for one whose writes cannot be read. */
static bool read_process(pid_t pid, DiskWriter *process) {
    AUTO_FREE char *path = xprintf("/proc/%d/stat", pid);
    SCOPED(Buf) line = {0};
    char *rest =
        file_read(path, 4 * KIB, &line, IGNORE_ERROR) && line.len ? strrchr(line.data, ')') : NULL;
    if (!rest)
        return false;
    const bool is_launcher =
        strstr(line.data, "(postern-launche)") || strstr(line.data, "(postern-monitor)");
    uint64_t fields[FIELD_STARTED + 1] = {0};
    rest += strlen(") ");
    for (size_t i = 0; rest && i < COUNT(fields); i++)
        fields[i] = strtoull(strsep(&rest, " "), NULL, 10);
    *process = (DiskWriter){pid, (pid_t)fields[FIELD_PARENT], fields[FIELD_STARTED],
                            fields[FIELD_SYSTEM_TICKS] * MIN_WRITTEN, is_launcher};
    return true;
}

static int by_pid(const void *left, const void *right) {
    return ((const DiskWriter *)left)->pid - ((const DiskWriter *)right)->pid;
}

/* /proc lists processes in the order of their pids. */
static const DiskWriter *find(const DiskWriters *all, pid_t pid) {
    return all->count ? bsearch(&(DiskWriter){.pid = pid}, all->data, all->count,
                                sizeof(DiskWriter), by_pid)
                      : NULL;
}

static bool is_descendant(const DiskWriters *all, const DiskWriter *process, pid_t ancestor) {
    for (size_t steps = 0; process && steps < all->count; steps++) {
        if (process->parent == ancestor)
            return true;
        process = find(all, process->parent);
    }
    return false;
}

void writers_list(DiskWriters *writers, bool in_memory) {
    DiskWriters all = {0};
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        DiskWriter process;
        if (pid > 0 && read_process(pid, &process))
            vec_push(&all, process);
    }
    if (proc)
        closedir(proc);
    writers->count = 0;
    const pid_t self = getpid();
    VEC_EACH (process, &all) {
        if (!is_descendant(&all, process, self))
            continue;
        AUTO_FREE char *path = xprintf("/proc/%d/io", process->pid);
        const int64_t bytes = kernel_counter(path, in_memory ? "wchar:" : "write_bytes:");
        DiskWriter *writer = vec_push(writers, *process);
        if (bytes >= 0)
            writer->bytes = (uint64_t)bytes;
    }
    vec_clear(&all);
}

/* The descriptor names one process for good, so a pid that is reused meanwhile is not hit. */
static bool kill_writer(const DiskWriter *writer) {
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, writer->pid, 0);
    DiskWriter now;
    return process >= 0 && read_process(writer->pid, &now) && now.started == writer->started &&
           syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) == 0;
}

bool writers_kill(const DiskWriters *before, const DiskWriters *now) {
    bool killed = false;
    VEC_EACH (writer, now) {
        const DiskWriter *earlier = find(before, writer->pid);
        const uint64_t had = earlier && earlier->started == writer->started ? earlier->bytes : 0;
        if (!writer->is_launcher && writer->bytes >= had + MIN_WRITTEN)
            killed |= kill_writer(writer);
    }
    return killed;
}
