#include "supervisor/launcher/enforce/home.h"

#include "protocol/base/digest.h"
#include "protocol/config/pattern.h"
#include "supervisor/launcher/enforce/namespaces.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_ACCOUNTS_BYTES (64 * MIB)
#define PLAIN (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* Java and OpenSSH ask the account database for the home, and not $HOME. The first entry for a
 * uid counts, and so does the first for a name. */
static char *accounts_with_home(const Plan *plan) {
    const LaunchSpec *launch = plan->launch;
    const struct passwd *account = getpwuid(launch->uid);
    SCOPED(Buf) all = {0};
    SCOPED(Buf) out = {0};
    if (strpbrk(plan->home, ":\n"))
        return NULL;
    file_read("/etc/passwd", MAX_ACCOUNTS_BYTES, &all, IGNORE_ERROR);
    AUTO_FREE char *start =
        account ? xprintf("%s:", account->pw_name) : xprintf("%ju:", (uintmax_t)launch->uid);
    buf_printf(&out, "%sx:%ju:%ju:%s:%s:%s\n", start, (uintmax_t)launch->uid,
               (uintmax_t)(account ? account->pw_gid : launch->gid),
               account ? account->pw_gecos : "", plan->home,
               account ? account->pw_shell : "/bin/sh");
    for (const char *line = buf_text(&all), *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        if (starts_with(line, start) && account && streq(account->pw_dir, plan->home))
            return NULL;
        if (!starts_with(line, start))
            buf_printf(&out, "%.*s\n", (int)(end - line), line);
    }
    return buf_take(&out);
}

bool home_gather(PrivateHome *home, const Plan *plan, const char *path, Error *error) {
    const uint64_t attributes = PLAIN | (plan->launch->read_only ? MOUNT_ATTR_RDONLY : 0);
    AUTO_CLOSE int fd = open_real(path, O_PATH | O_DIRECTORY);
    *home = (PrivateHome){.copies = {mount_copy(fd, attributes), mount_copy(fd, attributes)}};
    /* Dropping a mount that was never attached waits for every processor. */
    home->editable = plan->launch->read_only ? mount_copy(fd, PLAIN)
                                             : fcntl(home->copies[0], F_DUPFD_CLOEXEC, 0);
    if (home->editable < 0 || home->copies[0] < 0 || home->copies[1] < 0 ||
        fchmodat(home->editable, ".", 0700, 0) < 0)
        return error_errno(error, "cannot bring %s into the sandbox", path);
    home->accounts = accounts_with_home(plan);
    return true;
}

void home_clear(PrivateHome *home) {
    close_fd(&home->editable);
    close_fd(&home->copies[0]);
    close_fd(&home->copies[1]);
    free(steal(&home->accounts));
}

/* Clears `name`, and loses nothing that a program kept there. */
static void make_way(int folder, const char *name, const struct stat *found) {
    char mark[9];
    if (S_ISDIR(found->st_mode)
            ? unlinkat(folder, name, AT_REMOVEDIR) == 0
            : (S_ISLNK(found->st_mode) || !found->st_size) && unlinkat(folder, name, 0) == 0)
        return;
    random_hex(mark, sizeof(mark));
    AUTO_FREE char *aside = xprintf("%.200s.set-aside-%s", name, mark);
    renameat(folder, name, folder, aside);
}

static bool link_says(int folder, const char *name, const char *target) {
    char found[PATH_MAX] = "";
    return readlinkat(folder, name, found, sizeof(found) - 1) > 0 && streq(found, target);
}

/* Makes `name` in the private `folder` like the skeleton's `path`. A mount point on the way to a
 * project cannot be written, so that none takes files in silence once its grant has gone. */
static bool make_like(const Plan *plan, int folder, const char *path, mode_t type, bool writable) {
    const char *name = path_name(path);
    char target[PATH_MAX] = "";
    struct stat found;
    if (S_ISLNK(type) && readlink(path, target, sizeof(target) - 1) < 0)
        return false;
    if (fstatat(folder, name, &found, AT_SYMLINK_NOFOLLOW) == 0) {
        const bool same_type = (found.st_mode & S_IFMT) == type;
        /* Settings that were made in the sandbox come before the user's. */
        if (S_ISLNK(type)
                ? link_says(folder, name, target) || starts_with(target, SANDBOX_USERS_SETTINGS)
                : same_type)
            return true;
        make_way(folder, name, &found);
    }
    const int made = S_ISLNK(type)   ? symlinkat(target, folder, name)
                     : S_ISDIR(type) ? mkdirat(folder, name, writable ? 0700 : 0500)
                                     : mknodat(folder, name, S_IFREG | 0400, 0);
    if (made < 0)
        return errno == EEXIST; /* another sandbox of this home was quicker */
    return geteuid() != 0 ||
           fchownat(folder, name, plan->launch->uid, plan->launch->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Whether it holds projects, and not programs' files. A dot-folder does if the project lies right
 * in it, as in ~/.worktrees or ~/go/src/HOST/OWNER. An agent may need that one for itself. */
static bool leads_to_projects(const Plan *plan, const char *path) {
    const char *inside = path_after(path, plan->home);
    AUTO_FREE char *around = path_parent(plan->repository ?: "/");
    return !home_name_is_programs(inside) ||
           (streq(path, around) && !plan->launch->agent && !streq(inside, "go") &&
            !folder_is_broad(path, (Bounds){"", plan->home}));
}

/* Programs' own folders are made in full. One that leads to projects is added to `ways`, to be
 * shown as the skeleton has it, read-only. */
static bool mirror(const Plan *plan, const char *skeleton, int private, Strings *ways,
                   Error *error) {
    DIR *entries = opendir(skeleton);
    if (!entries)
        return error_errno(error, "cannot list %s in the sandbox", skeleton);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (list_has(LIST(".", ".."), name))
            continue;
        AUTO_FREE char *path = path_join(skeleton, name);
        const bool is_way = leads_to_projects(plan, path);
        ok = make_like(plan, private, path, DTTOIF(entry->d_type), !is_way) ||
             error_errno(error, "cannot make %s in the private home", path);
        if (!ok || entry->d_type != DT_DIR)
            continue;
        if (is_way) {
            strings_add(ways, path);
            continue;
        }
        AUTO_CLOSE int below = openat(private, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        ok = mirror(plan, path, below, ways, error);
    }
    closedir(entries);
    return ok;
}

static bool attach_over_skeleton(const PrivateHome *home, const Plan *plan, Error *error) {
    SCOPED(Strings) ways = {0};
    AUTO_CLOSE int skeleton = open_real(plan->home, O_PATH | O_DIRECTORY);
    if (!mirror(plan, plan->home, home->editable, &ways, error) ||
        !mount_attach(home->copies[0], plan->home, error))
        return false;
    LIST_EACH (way, strings_list(&ways)) {
        if (plan_shows(plan, way))
            continue;
        AUTO_CLOSE int fd =
            openat(skeleton, path_after(way, plan->home), O_PATH | O_NOFOLLOW | O_CLOEXEC);
        AUTO_CLOSE int copy = mount_copy(fd, PLAIN | MOUNT_ATTR_RDONLY);
        if (!mount_attach(copy, way, error))
            return false;
    }
    return true;
}

/* It is always at SANDBOX_HOME too, where nothing covers a part of it. */
bool home_attach(const PrivateHome *home, const Plan *plan, Error *error) {
    return (plan_writable(plan, plan->home) || attach_over_skeleton(home, plan, error)) &&
           (streq(plan->home, SANDBOX_HOME) || mount_attach(home->copies[1], SANDBOX_HOME, error));
}
