#include "protocol/confine/cgroup.h"

#include "protocol/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOUNT "/sys/fs/cgroup"
#define OWN_LEAF "postern-daemons"
#define SCOPE_WAIT_MS 1000
#define SCOPE_POLL_MS 5

/* This process's folder for a controller of version 1, or with "" for version 2. Or NULL. */
static char *own_folder(const char *controller) {
    SCOPED(Buf) table = {0};
    AUTO_FREE char *marker = xprintf(":%s:/", controller);
    const char *line = file_read("/proc/self/cgroup", 64 * KIB, &table, IGNORE_ERROR)
                           ? strstr(buf_text(&table), marker)
                           : NULL;
    if (!line)
        return NULL;
    const char *path = line + strlen(marker);
    return xprintf(MOUNT "%s%s/%.*s", *controller ? "/" : "", controller, (int)strcspn(path, "\n"),
                   path);
}

/* The folder that sandboxes' cgroups are made in. */
static char *parent_folder(const char *controller) {
    AUTO_FREE char *own = own_folder(controller);
    return own && streq(path_name(own), OWN_LEAF) ? path_parent(own) : steal(&own);
}

static bool write_text(const char *folder, const char *name, const char *text) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

static bool write_number(const char *folder, const char *name, uint64_t number) {
    AUTO_FREE char *text = xprintf("%" PRIu64, number);
    return write_text(folder, name, text);
}

/* `lines` starts with a line break. */
static int64_t find_counter(const char *lines, const char *key) {
    AUTO_FREE char *start = xprintf("\n%s ", key);
    const char *line = strstr(lines, start);
    return line ? strtoll(line + strlen(start), NULL, 10) : -1;
}

int64_t kernel_counter(const char *path, const char *key) {
    SCOPED(Buf) lines = {0};
    buf_putc(&lines, '\n');
    return file_read(path, 64 * KIB, &lines, IGNORE_ERROR) ? find_counter(buf_text(&lines), key)
                                                           : -1;
}

/* ---- Getting a subtree, in version 2 ---- */

static bool is_alone_in(const char *folder) {
    SCOPED(Buf) members = {0};
    AUTO_FREE char *path = path_join(folder, "cgroup.procs");
    AUTO_FREE char *alone = xprintf("%d\n", getpid());
    return file_read(path, KIB, &members, IGNORE_ERROR) && streq(buf_text(&members), alone);
}

static bool share_controllers(const char *folder) {
    if (!write_text(folder, "cgroup.subtree_control", "+memory"))
        return false;
    write_text(folder, "cgroup.subtree_control", "+pids");
    return true;
}

static bool take_subtree(const char *folder) {
    AUTO_FREE char *leaf = path_join(folder, OWN_LEAF);
    return is_alone_in(folder) && folder_make(leaf, IGNORE_ERROR) &&
           write_text(leaf, "cgroup.procs", "0") && share_controllers(folder);
}

/* systemd answers once the job is queued, and moves the process a moment later. */
static char *move_to_scope(void) {
    AUTO_FREE char *unit = xprintf("postern-%d.scope", getpid());
    AUTO_FREE char *pid = xprintf("%d", getpid());
    AUTO_FREE char *runtime = xprintf("XDG_RUNTIME_DIR=/run/user/%u", geteuid());
    List argv = LIST("/usr/bin/busctl", geteuid() ? "--user" : "--system", "--timeout=1", "call",
                     "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                     "org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))",
                     unit, "fail", "2", "PIDs", "au", "1", pid, "Delegate", "b", "true", "0");
    posix_spawn_file_actions_t quiet;
    pid_t child;
    int status = -1;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
    if (!posix_spawn(&child, argv[0], &quiet, NULL, (char *const *)argv, (char *[]){runtime, NULL}))
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    posix_spawn_file_actions_destroy(&quiet);
    for (int waited = 0; status == 0 && waited < SCOPE_WAIT_MS; waited += SCOPE_POLL_MS) {
        AUTO_FREE char *folder = own_folder("");
        if (folder && streq(path_name(folder), unit))
            return steal(&folder);
        usleep(SCOPE_POLL_MS * 1000);
    }
    return NULL;
}

void cgroup_delegate(void) {
    AUTO_FREE char *folder = path_exists(MOUNT, "cgroup.controllers") ? parent_folder("") : NULL;
    if (!folder || take_subtree(folder) || share_controllers(folder))
        return;
    /* A service's processes must stay where its manager can stop them. */
    if (strstr(path_name(folder), ".service") || !path_exists("/run/systemd", "system"))
        return;
    AUTO_FREE char *scope = move_to_scope();
    if (scope)
        take_subtree(scope);
}

/* ---- One sandbox's cgroup ---- */

/* A pid follows, which means something only in this process namespace. */
static char *name_prefix(void) {
    struct stat space = {0};
    stat("/proc/self/ns/pid", &space);
    return xprintf("postern-sandbox-%ju-", (uintmax_t)space.st_ino);
}

/* Version 1 moves a lone thread without the pause that it takes to move a process. */
static char *make_folder(const char *controller, int *join, Error *error) {
    static unsigned serial;
    serial++;
    AUTO_FREE char *parent = parent_folder(controller);
    AUTO_FREE char *prefix = name_prefix();
    if (!parent) {
        error_set(error, "the kernel has no cgroup for %s", controller);
        return NULL;
    }
    AUTO_FREE char *folder = xprintf("%s/%s%d-%u", parent, prefix, getpid(), serial);
    AUTO_FREE char *members = path_join(folder, *controller ? "tasks" : "cgroup.procs");
    rmdir(folder); /* of an earlier process with this pid */
    if (mkdir(folder, 0755) == 0 && (*join = open(members, O_WRONLY | O_CLOEXEC)) >= 0)
        return steal(&folder);
    error_errno(error, "cannot make a cgroup in %s", parent);
    rmdir(folder);
    return NULL;
}

static int open_to_read(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool cgroup_create(Cgroup *cgroup, uint64_t memory_bytes, uint64_t processes, Error *error) {
    const bool unified = path_exists(MOUNT, "cgroup.controllers");
    *cgroup =
        (Cgroup){.unified = unified, .join = {-1, -1}, .memory_events = -1, .pids_events = -1};
    if (!(cgroup->memory = make_folder(unified ? "" : "memory", &cgroup->join[0], error)))
        return false;
    if (!write_number(cgroup->memory, unified ? "memory.max" : "memory.limit_in_bytes",
                      memory_bytes)) {
        error_set(error, "Postern's cgroup has no memory controller to share");
        cgroup_remove(cgroup);
        return false;
    }
    /* A kernel may count neither swap nor processes. */
    if (unified)
        write_number(cgroup->memory, "memory.swap.max", 0);
    else
        write_number(cgroup->memory, "memory.memsw.limit_in_bytes", memory_bytes);
    cgroup->pids = unified ? NULL : make_folder("pids", &cgroup->join[1], IGNORE_ERROR);
    write_number(cgroup->pids ?: cgroup->memory, "pids.max", processes);
    cgroup->memory_events =
        open_to_read(cgroup->memory, unified ? "memory.events" : "memory.oom_control");
    cgroup->pids_events = open_to_read(cgroup->pids ?: cgroup->memory, "pids.events");
    return true;
}

bool cgroup_join(const Cgroup *cgroup, Error *error) {
    for (size_t i = 0; cgroup->memory && i < COUNT(cgroup->join); i++)
        if (cgroup->join[i] >= 0 && write(cgroup->join[i], "0", 1) < 0)
            return error_errno(error, "cannot join the sandbox's cgroup");
    return true;
}

static uint64_t read_counter(const Cgroup *cgroup, int events, const char *key) {
    char lines[512] = "\n";
    if (!cgroup->memory || pread(events, lines + 1, sizeof(lines) - 2, 0) < 0)
        return 0;
    const int64_t count = find_counter(lines, key);
    return (uint64_t)MAX(count, 0);
}

uint64_t cgroup_memory_kills(const Cgroup *cgroup) {
    return read_counter(cgroup, cgroup->memory_events, "oom_kill");
}

uint64_t cgroup_refused_forks(const Cgroup *cgroup) {
    return read_counter(cgroup, cgroup->pids_events, "max");
}

void cgroup_remove(Cgroup *cgroup) {
    if (!cgroup->memory)
        return;
    close_fd(&cgroup->join[0]);
    close_fd(&cgroup->join[1]);
    close_fd(&cgroup->memory_events);
    close_fd(&cgroup->pids_events);
    rmdir(cgroup->memory);
    if (cgroup->pids)
        rmdir(cgroup->pids);
    free(steal(&cgroup->memory));
    free(steal(&cgroup->pids));
}

void cgroups_sweep(void) {
    AUTO_FREE char *prefix = name_prefix();
    LIST_EACH (controller, LIST("", "memory", "pids")) {
        AUTO_FREE char *parent = parent_folder(controller);
        DIR *folder = parent ? opendir(parent) : NULL;
        for (const struct dirent *entry; folder && (entry = readdir(folder));)
            if (starts_with(entry->d_name, prefix) &&
                kill((pid_t)strtol(entry->d_name + strlen(prefix), NULL, 10), 0) < 0 &&
                errno == ESRCH)
                unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
        if (folder)
            closedir(folder);
    }
}
