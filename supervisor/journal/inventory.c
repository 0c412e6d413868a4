#include "supervisor/journal/inventory.h"

#include "supervisor/journal/retention.h"

#include <fcntl.h>
#include <limits.h>

/* A path with its NUL follows. */
typedef struct ItemHead {
    uint64_t mode, size;
    int64_t modified_ns;
} ItemHead;

/* A replay spells paths of up to twice this depth, and the folder has its own. */
static bool is_too_deep(const char *path) {
    size_t depth = 0;
    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth > PATH_MAX / 4;
}

/* `below` is "" or ends in a slash. */
static bool take_folder(int parent, const char *name, const char *below, Buf *out) {
    AUTO(DIR) *listing =
        strlen(below) < PATH_MAX && !is_too_deep(below) ? listing_open(parent, name) : NULL;
    if (!listing)
        return false;
    for (const struct dirent *item; (item = listing_next(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        const Version version = version_of(&status);
        if (S_ISDIR(version.mode)) {
            AUTO_FREE char *deeper = xprintf("%s%s/", below, item->d_name);
            if (!take_folder(dirfd(listing), item->d_name, deeper, out))
                return false;
        } else if (version_has_content(&version)) {
            const ItemHead head = {version.mode, version.size, version.modified_ns};
            buf_put(out, (Str){(const char *)&head, sizeof(head)});
            buf_puts(out, below);
            buf_put(out, (Str){item->d_name, strlen(item->d_name) + 1});
        }
        if (out->len > MAX_INVENTORY_BYTES)
            return false;
    }
    return true;
}

bool inventory_take(const char *folder, Buf *out) {
    buf_resize(out, 0);
    return take_folder(AT_FDCWD, folder, "", out);
}

const char *inventory_next(Str *rest, Version *version) {
    ItemHead head;
    if (rest->len <= sizeof(head))
        return NULL;
    memcpy(&head, rest->data, sizeof(head));
    const char *path = rest->data + sizeof(head), *end = memchr(path, 0, rest->len - sizeof(head));
    *version =
        (Version){.mode = (uint32_t)head.mode, .size = head.size, .modified_ns = head.modified_ns};
    if (!end || !version_has_content(version) || !journal_path_is_plain(path) || is_too_deep(path))
        return NULL;
    *rest = (Str){end + 1, rest->len - (size_t)(end + 1 - rest->data)};
    return path;
}
