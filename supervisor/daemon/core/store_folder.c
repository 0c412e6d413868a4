#include "supervisor/daemon/core/store_folder.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The old owner may have put anything in the folder, so only its own plain files change hands. */
static bool hand_over_file(int folder, const char *name, uid_t old, Account owner, bool shared) {
    struct stat status;
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1 ||
        (status.st_uid != old && status.st_uid != 0))
        return true;
    return fchown(fd, owner.uid, owner.gid) == 0 &&
           fchmod(fd, shared && starts_with(name, STORE_LOG) ? 0640 : 0600) == 0;
}

/* Auditors may read the log, but neither the key nor the saved state. SQLite gives its side files
 * the log's mode, and the folder gives them its group. */
static bool hand_over_store(DIR *entries, const Multiuser *multiuser) {
    const int folder = dirfd(entries);
    const bool shared = multiuser->auditors != NO_GROUP;
    const Account owner = {multiuser->auditd.uid,
                           shared ? multiuser->auditors : multiuser->auditd.gid};
    struct stat before;
    bool ok = fstat(folder, &before) == 0 &&
              (!shared || mknodat(folder, STORE_LOG, S_IFREG | 0600, 0) == 0 || errno == EEXIST);
    rewinddir(entries);
    for (const struct dirent *entry; ok && (entry = readdir(entries));)
        ok = hand_over_file(folder, entry->d_name, before.st_uid, owner, shared);
    return ok && fchown(folder, owner.uid, owner.gid) == 0 &&
           fchmod(folder, shared ? 02750 : 0700) == 0;
}

bool store_folder_prepare(const char *path, const Multiuser *multiuser, Error *error) {
    if (!folder_make(path, error))
        return false;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot use the folder %s", path);
    DIR *entries = must(fdopendir(fd));
    bool ok = (geteuid() == 0 ? hand_over_store(entries, multiuser) : fchmod(fd, 0700) == 0) ||
              error_errno(error, "cannot give %s to uid %u", path, multiuser->auditd.uid);
    closedir(entries);
    return ok;
}

/* Zeroed if it is missing. */
static struct stat look_at(const char *state_dir, const char *name) {
    AUTO_FREE char *path = path_join(state_dir, name);
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

ino_t store_folder_inode(const char *state_dir) {
    return look_at(state_dir, STATE_STORE).st_ino;
}

/* The note is the lock file's length, which needs no room on the disk. */
void store_folder_remember(const char *state_dir) {
    AUTO_FREE char *lock = path_join(state_dir, STATE_LOCK);
    if (truncate(lock, 1) < 0)
        log_line("cannot write %s: %s", lock, strerror(errno));
}

bool store_folder_lost_log(const char *state_dir) {
    return look_at(state_dir, STATE_STORE "/" STORE_LOG).st_size == 0 &&
           (look_at(state_dir, STATE_LOCK).st_size > 0 ||
            look_at(state_dir, STATE_STORE "/state.db").st_size > 0);
}
