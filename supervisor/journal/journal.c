#include "supervisor/journal/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

Version version_of(const struct stat *status) {
    Version version = {.mode = status->st_mode,
                       .links = (uint32_t)status->st_nlink,
                       .inode = status->st_ino,
                       .modified_ns = nanoseconds(status->st_mtim),
                       .changed_ns = nanoseconds(status->st_ctim)};
    if (version_has_content(&version))
        version.size = (uint64_t)status->st_size;
    return version;
}

bool version_has_content(const Version *version) {
    return S_ISREG(version->mode) || S_ISLNK(version->mode);
}

bool version_same_content(const Version *a, const Version *b) {
    if ((a->mode & S_IFMT) != (b->mode & S_IFMT) || a->size != b->size)
        return false;
    if (a->size == 0)
        return true;
    if (a->hashed && b->hashed)
        return memcmp(a->sha256, b->sha256, sizeof(a->sha256)) == 0;
    return a->modified_ns == b->modified_ns;
}

bool version_same(const Version *a, const Version *b) {
    return a->mode == b->mode && version_same_content(a, b);
}

Digest version_digest(const Version *version) {
    static const char digits[] = "0123456789abcdef";
    Digest digest = {0};
    for (size_t i = 0; version->hashed && i < sizeof(version->sha256); i++) {
        digest.hex[2 * i] = digits[version->sha256[i] >> 4];
        digest.hex[2 * i + 1] = digits[version->sha256[i] & 15];
    }
    return digest;
}

bool journal_path_is_plain(const char *path) {
    for (size_t length;; path += length + 1) {
        length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        if (!path[length])
            return true;
    }
}

char *journal_folder(const char *state_dir, uid_t user) {
    return xprintf("%s/" STATE_JOURNAL "/%u", state_dir, user);
}

Digest journal_workspace_name(const char *workspace) {
    Digest name = digest_of(str(workspace));
    name.hex[32] = '\0';
    return name;
}

bool journal_folder_make(const char *state_dir, uid_t user, gid_t group, Error *error) {
    AUTO_FREE char *all = path_join(state_dir, STATE_JOURNAL);
    AUTO_FREE char *own = journal_folder(state_dir, user);
    struct stat status;
    if (lstat(own, &status) == 0 && status.st_uid == user)
        return true;
    /* A user of the system service passes through the first, and cannot list it. */
    return ((mkdir(all, 0700) == 0 || errno == EEXIST) &&
            (user == geteuid() || chmod(all, 0711) == 0) &&
            (mkdir(own, 0700) == 0 || errno == EEXIST) && chmod(own, 0700) == 0 &&
            (user == geteuid() || lchown(own, user, group) == 0)) ||
           error_errno(error, "cannot make the journal's folder %s", own);
}
