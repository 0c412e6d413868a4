/* `postern diff`: net changes as one patch. */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/cli/changes/bulk.h"
#include "supervisor/cli/changes/listing.h"
#include "supervisor/cli/changes/patch.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#define MAX_FILE_BYTES (256 * MIB)
#define NS_PER_SECOND 1000000000

typedef struct Diff {
    ChosenChanges chosen;
    Bulk bulk;
    char *top; /* what names are given from */
    PatchStyle style;
    Map present; /* the changes that leave something, by path */
    size_t unshown;
    bool failed;
} Diff;

static void diff_clear(Diff *diff) {
    chosen_changes_clear(&diff->chosen);
    bulk_clear(&diff->bulk);
    map_clear(&diff->present);
    free(diff->top);
}
DEFINE_SCOPED(Diff, diff_clear)

/* In a repository, `git apply` takes names from its top, and skips any other in silence. */
static char *find_top(const char *workspace) {
    AUTO_FREE char *folder = xstrdup(workspace);
    while (*folder && !path_exists(folder, ".git"))
        *strrchr(folder, '/') = '\0';
    return xstrdup(*folder ? folder : workspace);
}

static bool names_objects_by_sha256(const char *top) {
    SCOPED(Buf) config = {0};
    AUTO_FREE char *path = path_join(top, ".git/config");
    return read_regular(path, MIB, &config) &&
           strcasestr(buf_text(&config), "objectformat = sha256");
}

/* `git apply` refuses a whole patch for one name in .git, or outside its folder. */
static bool may_name(const Diff *diff, const char *path) {
    const char *name = path_in_workspace(path, diff->top);
    if (path_within(path, diff->top) && !starts_with(name, ".git/") && !strstr(name, "/.git/") &&
        !streq(path_name(name), ".git"))
        return true;
    LIST_EACH (named, diff->chosen.selection.paths)
        if (path_within(path, named) && !path_within(diff->chosen.workspace, named))
            return true;
    return false;
}

static PatchSide side_of(const Diff *diff, const char *path, mode_t mode) {
    const char *name = path_in_workspace(path, diff->top);
    const bool shown = (S_ISREG(mode) || S_ISLNK(mode)) && may_name(diff, path);
    return (PatchSide){name + (name[0] == '/'), shown ? mode : 0};
}

static void note_failure(Diff *diff, const char *path, const char *problem) {
    fflush(stdout);
    log_line("cannot show %s: %s", path_in_workspace(path, diff->chosen.workspace), problem);
    diff->failed = true;
}

/* Returns whether it had anything to say. */
static bool print_sides(Diff *diff, const NetChange *change, PatchSide before, PatchSide after) {
    SCOPED(Buf) old = {0};
    SCOPED(Buf) new = {0};
    SCOPED(Buf) text = {0};
    Journal *journal = diff->chosen.journal;
    Error error;
    const bool same =
        before.mode && after.mode &&
        (change->op == NET_MODE || version_same_content(&change->before, &change->after));
    bool done = same || ((!before.mode || journal_content(journal, &change->before, change->path,
                                                          MAX_FILE_BYTES, &old, &error)) &&
                         (!after.mode || journal_content(journal, &change->after, change->path,
                                                         MAX_FILE_BYTES, &new, &error)));
    before.content = buf_str(&old);
    after.content = buf_str(&new);
    if (!done || !patch_put(&text, before, after, diff->style, &error)) {
        note_failure(diff, change->path, error.text);
        return true;
    }
    fwrite(buf_text(&text), 1, text.len, stdout);
    return text.len > 0;
}

/* git knows no change of type, but a deletion and then a creation. */
static void print_change(Diff *diff, const NetChange *change, bool deletions) {
    PatchSide before = side_of(diff, change->from, change->before.mode);
    PatchSide after = side_of(diff, change->path, change->after.mode);
    const bool is_one = (before.mode & S_IFMT) == (after.mode & S_IFMT);
    if (!before.mode && !after.mode) {
        diff->unshown += !deletions && !change_is_folder(change);
    } else if (deletions) {
        after.mode = 0;
        if (!is_one && before.mode)
            print_sides(diff, change, before, after);
    } else if (after.mode) {
        before.mode = is_one ? before.mode : 0;
        diff->unshown += !print_sides(diff, change, before, after);
    }
}

static bool came_later(const char *path, const NetChange *rename) {
    struct statx status;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
           (status.stx_mask & STATX_BTIME) &&
           status.stx_btime.tv_sec * NS_PER_SECOND + status.stx_btime.tv_nsec >
               rename->after.changed_ns;
}

/* The journal has one entry for a folder's rename, and git wants one for each file in it. */
static void print_moved_files(Diff *diff, const NetChange *rename) {
    struct stat status;
    if (lstat(rename->path, &status) < 0 || status.st_ino != rename->after.inode) {
        note_failure(diff, rename->path, "this renamed folder has since been moved or removed");
        return;
    }
    FTS *walk = must(fts_open((char *[]){rename->path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    for (FTSENT *entry; (entry = fts_read(walk));) {
        const NetChange *own = map_get(&diff->present, str(entry->fts_path));
        if (entry->fts_level == 0 || entry->fts_info == FTS_DP)
            continue;
        if (own && own->op != NET_MODE)
            fts_set(walk, entry, FTS_SKIP);
        if (own || (entry->fts_info != FTS_F && entry->fts_info != FTS_SL) ||
            came_later(entry->fts_path, rename))
            continue;
        AUTO_FREE char *from =
            xprintf("%s%s", rename->from, entry->fts_path + strlen(rename->path));
        const Version version = version_of(entry->fts_statp);
        const NetChange moved = {.op = NET_RENAME,
                                 .path = entry->fts_path,
                                 .from = from,
                                 .before = version,
                                 .after = version};
        print_change(diff, &moved, true);
        print_change(diff, &moved, false);
    }
    fts_close(walk);
}

/* Deletions come first, since another file may take such a name. */
static void print_all(Diff *diff) {
    VEC_EACH (change, &diff->chosen.changes) {
        if (change->after.mode)
            map_put(&diff->present, str(change->path), change);
        if (!bulk_folder_of(&diff->bulk, change).len)
            print_change(diff, change, true);
    }
    VEC_EACH (change, &diff->chosen.changes) {
        if (bulk_folder_of(&diff->bulk, change).len)
            diff->unshown += !change_is_folder(change);
        else if (change->op == NET_RENAME && change_is_folder(change))
            print_moved_files(diff, change);
        else
            print_change(diff, change, false);
    }
}

int diff_main(const Options *options) {
    SCOPED(Diff) diff = {0};
    ChosenChanges *chosen = &diff.chosen;
    Error error;
    if (!changes_choose(chosen, options, &error))
        return fail(&error);
    const bool terminal = isatty(STDOUT_FILENO);
    diff.top = find_top(chosen->workspace);
    diff.style = (PatchStyle){.for_terminal = terminal,
                              .colour = terminal && !str(getenv("NO_COLOR")).len &&
                                        !streq(getenv("TERM") ?: "", "dumb"),
                              .sha256 = names_objects_by_sha256(diff.top)};
    bulk_find(&diff.bulk, chosen->workspace, &chosen->changes, chosen->selection.paths);
    print_all(&diff);
    fflush(stdout);
    if (diff.unshown)
        log_line("left out: %zu change%s in .git, in ignored folders, outside the project, or of a "
                 "kind that a patch cannot hold. `postern changes` lists all",
                 diff.unshown, diff.unshown == 1 ? "" : "s");
    return diff.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
