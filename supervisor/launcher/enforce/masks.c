#include "supervisor/launcher/enforce/masks.h"

#include "supervisor/launcher/enforce/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MASKS SANDBOX_SETTINGS "/masks"
/* Past this, a mask is a hole, which takes no memory. */
#define MAX_WRITTEN_BYTES (64 * KIB)

#define FULL_COMMENT                                                                               \
    "# Masked by Postern: the real values in this file are not shown in the sandbox.\n"            \
    "# The user can open it with permissions.allowEnvFiles.\n"

/* An env file's mask says what it is, in the longest of these that its size has room for. */
static const char *const env_comments[] = {(FULL_COMMENT),
                                           "# Masked by Postern: the real values are not shown.\n",
                                           "# Masked by Postern\n",
                                           "# masked\n",
                                           "#masked",
                                           "#",
                                           NULL};

bool masks_prepare(Error *error) {
    /* It can be listed but not entered, or git would take the files under a mask for deleted. */
    return (mkdir(EMPTY_FOLDER, 0444) == 0 && mkdir(MASKS, 0755) == 0) ||
           error_errno(error, "cannot make a mask");
}

/* The sandbox's root is read-only once it is built. */
static int open_unsealed_root(void) {
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    struct statvfs mount;
    return fstatvfs(root, &mount) == 0 && !(mount.f_flag & ST_RDONLY) ? steal_fd(&root)
                                                                      : mount_copy_writable(root);
}

static bool make_file(const char *path, bool is_env, size_t size, mode_t mode, Error *error) {
    SCOPED(Buf) text = {0};
    LIST_EACH (comment, is_env ? env_comments : NULL)
        if (!text.len && strlen(comment) <= size)
            buf_puts(&text, comment);
    while (text.len < MIN(size, MAX_WRITTEN_BYTES))
        buf_putc(&text, '\n');
    AUTO_CLOSE int root = open_unsealed_root();
    AUTO_CLOSE int fd = openat(root, path + 1, O_WRONLY | O_CREAT | O_CLOEXEC, mode);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return error_errno(error, "cannot make a mask");
    return fd_write_all(fd, buf_str(&text), error);
}

/* The file that masks of this kind and shape are mounted from. */
static char *mask_file(const char *path, const char *shape, Error *error) {
    const bool is_env = strncasecmp(path_name(path), ".env", strlen(".env")) == 0;
    const size_t size = strtoul(shape, NULL, 10) ?: is_env ? strlen(FULL_COMMENT) : 0;
    const mode_t mode = strchr(shape, 'x') ? 0555 : 0444;
    AUTO_FREE char *file = xprintf(MASKS "/%s-%zu-%o", is_env ? "env" : "blank", size, mode);
    return access(file, F_OK) == 0 || make_file(file, is_env, size, mode, error) ? steal(&file)
                                                                                 : NULL;
}

bool mask_put(const char *path, const char *shape, bool *added, Error *error) {
    struct stat shown, wanted;
    AUTO_CLOSE int place = open_real(path, O_PATH | O_NOFOLLOW);
    if (place < 0 || fstat(place, &shown) < 0)
        return errno == ENOENT || error_errno(error, "cannot mask %s", path);
    AUTO_FREE char *source =
        S_ISDIR(shown.st_mode) ? xstrdup(EMPTY_FOLDER) : mask_file(path, shape, error);
    if (!source)
        return false;
    AUTO_CLOSE int fd = open_real(source, O_PATH);
    if (fstat(fd, &wanted) == 0 && wanted.st_dev == shown.st_dev && wanted.st_ino == shown.st_ino)
        return true;
    AUTO_CLOSE int copy = mount_copy(fd, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY);
    *added = true;
    return mount_attach(copy, path, error) || errno == ENOENT;
}

void masks_put_at_once(const Plan *plan) {
    struct stat masks, shown;
    if (stat(MASKS, &masks) < 0)
        return;
    LIST_EACH (path, strings_list(&plan->hidden))
        if (lstat(path, &shown) == 0 && !S_ISLNK(shown.st_mode) && shown.st_dev != masks.st_dev)
            mask_put(path, "0", &(bool){0}, IGNORE_ERROR);
}

/* By a rename, since a git that runs now must find one list or the other whole. */
static bool replace_setting(const char *name, const char *text, Error *error) {
    AUTO_FREE char *path = path_join(SANDBOX_SETTINGS, name);
    AUTO_FREE char *draft = xprintf("%s.new", path);
    SCOPED(Buf) present = {0};
    if (read_regular(path, strlen(text), &present) && streq(buf_text(&present), text))
        return true;
    AUTO_CLOSE int root = open_unsealed_root();
    AUTO_CLOSE int fd = openat(root, draft + 1, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444);
    if (fd < 0)
        return error_errno(error, "cannot write %s", path);
    return fd_write_all(fd, str(text), error) && (renameat(root, draft + 1, root, path + 1) == 0 ||
                                                  error_errno(error, "cannot write %s", path));
}

bool masks_tell_git(const Plan *plan, Error *error) {
    for (size_t i = 0; i < plan->file_names.count; i++)
        if (starts_with(plan->file_names.data[i], PLAN_GIT_LIST) &&
            !strchr(plan->file_names.data[i], '/') &&
            !replace_setting(plan->file_names.data[i], plan->file_texts.data[i], error))
            return false;
    return true;
}
