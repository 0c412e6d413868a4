#include "protocol/config/trusted.h"

#include "protocol/base/file.h"
#include "protocol/config/config.h"
#include "protocol/json/splice.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define TRUST_FOLDER "trusted"
#define MAX_ENTRY_BYTES (32 * KIB + PROJECT_MAX_BYTES)

static char *entry_path(const char *state_dir, const char *folder) {
    return xprintf("%s/" TRUST_FOLDER "/%s", state_dir, digest_of(str(folder)).hex);
}

static Buf entry_of(const char *folder, Str text) {
    Buf entry = {0};
    buf_puts(&entry, "{\"version\":1");
    json_add_text(&entry, "folder", folder);
    json_add_text(&entry, "sha256", digest_of(text).hex);
    buf_puts(&entry, "}\n");
    buf_put(&entry, text);
    return entry;
}

bool trusted_read(const char *state_dir, const char *folder, Buf *text, Error *error) {
    AUTO_FREE char *path = entry_path(state_dir, folder);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    SCOPED(Buf) stored = {0};
    if (fd < 0)
        return errno == ENOENT || error_errno(error, "cannot open %s", path);
    if (!fd_read_all(fd, MAX_ENTRY_BYTES, &stored, error))
        return error_prefix(error, "%s", path);
    const size_t head = MIN(strcspn(buf_text(&stored), "\n") + 1, stored.len);
    const Str body = {buf_text(&stored) + head, stored.len - head};
    SCOPED(Buf) whole = entry_of(folder, body);
    if (!str_equal(buf_str(&stored), buf_str(&whole)))
        return error_set(error,
                         "%s, which has this folder's trusted " PROJECT_FILE
                         ", is damaged. Run `postern trust` again, or `postern trust revoke`",
                         path);
    buf_put(text, body);
    return true;
}

bool trusted_write(const char *state_dir, const char *folder, Str text, Error *error) {
    AUTO_FREE char *path = entry_path(state_dir, folder);
    if (!text.len)
        return unlink(path) == 0 || errno == ENOENT || error_errno(error, "cannot remove %s", path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *fresh = xprintf("%s.new", path);
    SCOPED(Buf) entry = entry_of(folder, text);
    if (!folder_make(parent, error))
        return false;
    AUTO_CLOSE int fd = open(fresh, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && !fd_write_all(fd, buf_str(&entry), error))
        return error_prefix(error, "%s", fresh);
    return (fd >= 0 && fsync(fd) == 0 && rename(fresh, path) == 0)
               ? folder_sync(parent, error)
               : error_errno(error, "cannot write %s", path);
}
