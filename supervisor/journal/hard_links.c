#include "supervisor/journal/hard_links.h"

#include "protocol/base/clock.h"
#include "supervisor/journal/retention.h"

#include <fcntl.h>

/* Searches in vain may take this long, and after that a twentieth of the time. */
#define ALLOWANCE_MS ((uint64_t)500)
#define COST_FACTOR 20

static bool is_same_file(int parent, const char *name, const struct stat *wanted) {
    struct stat status;
    return fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_ino == wanted->st_ino && status.st_dev == wanted->st_dev;
}

/* Searches `top`, but not `skip` in it, until it has them all. */
static void search(const char *top, const char *skip, const char *path, const struct stat *status,
                   Strings *names) {
    SCOPED(Strings) folders = {0};
    strings_add(&folders, top);
    for (size_t i = 0; i < folders.count && names->count + 1 < status->st_nlink; i++) {
        const char *folder = folders.data[i];
        AUTO(DIR) *listing = streq(folder, skip) ? NULL : listing_open(AT_FDCWD, folder);
        for (const struct dirent *item; listing && (item = listing_next(listing));) {
            if (item->d_type == DT_DIR || item->d_type == DT_UNKNOWN)
                strings_add_owned(&folders, path_join(folder, item->d_name));
            if (item->d_ino != status->st_ino ||
                !is_same_file(dirfd(listing), item->d_name, status))
                continue;
            AUTO_FREE char *name = path_join(folder, item->d_name);
            if (!streq(name, path))
                strings_add(names, name);
        }
    }
}

bool hard_links_may_widen(const HardLinks *links) {
    return links->spent_until_ms < clock_ms() + ALLOWANCE_MS * COST_FACTOR;
}

/* The other names are mostly near, so the search widens from the file's own folder. */
void hard_links_find(HardLinks *links, const char *top, const char *path, const struct stat *status,
                     Strings *names) {
    const uint64_t start = clock_ms();
    const bool widens = hard_links_may_widen(links);
    AUTO_FREE char *searched = xstrdup(path);
    while (names->count + 1 < status->st_nlink && path_within(searched, top) &&
           !streq(searched, top)) {
        char *folder = path_parent(searched);
        search(folder, searched, path, status, names);
        free(searched);
        searched = folder;
        if (!widens)
            return;
    }
    if (names->count + 1 < status->st_nlink)
        links->spent_until_ms =
            MAX(links->spent_until_ms, start) + (clock_ms() - start) * COST_FACTOR;
}
