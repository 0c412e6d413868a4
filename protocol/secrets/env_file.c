#include "protocol/secrets/env_file.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_KNOWN_BYTES MIB
/* The number is the version of what it holds: the SHA-256 of the content, in hexadecimal. */
#define KNOWN_ATTRIBUTE "user.postern.known.1"
/* Far beyond any content, where no program puts a lock of its own. */
#define WRITING_BYTE ((off_t)0x706f737465726e)
/* A sandbox may begin or finish a write between the look at one sign and the look at the other. */
#define LOOKS 3

static bool read_whole(int fd, Buf *content) {
    return lseek(fd, 0, SEEK_SET) == 0 && fd_read_all(fd, MAX_KNOWN_BYTES, content, IGNORE_ERROR);
}

static struct flock writing_lock(short type) {
    return (struct flock){.l_type = type, .l_start = WRITING_BYTE, .l_len = 1};
}

void env_file_show_writing(int fd) {
    struct flock lock = writing_lock(F_RDLCK);
    fcntl(fd, F_OFD_SETLK, &lock);
}

void env_file_note_known(int fd) {
    SCOPED(Buf) content = {0};
    if (!read_whole(fd, &content))
        return;
    const Digest digest = digest_of(buf_str(&content));
    fsetxattr(fd, KNOWN_ATTRIBUTE, digest.hex, strlen(digest.hex), 0);
}

static bool is_being_written(int fd) {
    struct flock lock = writing_lock(F_WRLCK);
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type == F_RDLCK && lock.l_start == WRITING_BYTE;
}

static bool is_known(int fd) {
    SCOPED(Buf) content = {0};
    Digest noted = {0};
    return fgetxattr(fd, KNOWN_ATTRIBUTE, noted.hex, sizeof(noted.hex) - 1) > 0 &&
           read_whole(fd, &content) && streq(noted.hex, digest_of(buf_str(&content)).hex);
}

static int open_regular(int folder, const char *path, struct stat *status) {
    if (fstatat(folder, path, status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status->st_mode))
        return -1;
    return openat(folder, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static bool is_copy_of(int fd, off_t size, int folder, const char *example) {
    struct stat status;
    SCOPED(Buf) own = {0};
    SCOPED(Buf) other = {0};
    AUTO_CLOSE int source = open_regular(folder, example, &status);
    return source >= 0 && status.st_size == size && read_whole(fd, &own) &&
           read_whole(source, &other) && str_equal(buf_str(&own), buf_str(&other));
}

/* For .env.local, that is .env.local.example or .env.example. */
static bool is_copy_of_example(int fd, off_t size, int folder, const char *path) {
    const char *slash = strrchr(path, '/');
    LIST_EACH (ending, LIST("example", "sample", "template")) {
        AUTO_FREE char *own = xprintf("%s.%s", path, ending);
        AUTO_FREE char *general =
            xprintf("%.*s.env.%s", slash ? (int)(slash + 1 - path) : 0, path, ending);
        if (is_copy_of(fd, size, folder, own) || is_copy_of(fd, size, folder, general))
            return true;
    }
    return false;
}

/* As `python -m venv .env` makes: whole, or while it is made or removed. */
static bool is_python_environment(int folder, const char *path) {
    const List parts = LIST(".", "..", "bin", "include", "lib", "lib64", "share", "etc",
                            ".gitignore", ".lock", "CACHEDIR.TAG");
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    bool marked = false, only_parts = true;
    if (!listing)
        return false;
    steal_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        marked |= streq(entry->d_name, "pyvenv.cfg");
        only_parts &= list_has(parts, entry->d_name);
    }
    closedir(listing);
    return marked || only_parts;
}

static bool looks_secret(int folder, const char *path) {
    struct stat status = {0};
    AUTO_CLOSE int fd = open_regular(folder, path, &status);
    if (!status.st_mode)
        return errno != ENOENT;
    if (S_ISDIR(status.st_mode))
        return !is_python_environment(folder, path);
    if (S_ISREG(status.st_mode) && status.st_size == 0)
        return false;
    return fd < 0 || !(is_being_written(fd) || is_known(fd) ||
                       is_copy_of_example(fd, status.st_size, folder, path));
}

bool env_file_holds_secret(int folder, const char *path) {
    for (int look = 0; look < LOOKS; look++)
        if (!looks_secret(folder, path))
            return false;
    return true;
}
