/* `postern diff`: net changes as one patch. */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/cli/changes/bulk.h"
#include "supervisor/cli/changes/change_list.h"
#include "supervisor/cli/changes/patch.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <unistd.h>

#define MAX_FILE_BYTES (256 * MIB)

/* What one path held before the changes, or after them. */
typedef struct Held Held;
struct Held {
    Version version;
    const Held *other;  /* the same file at the other time, or NULL */
    const char *now_at; /* where its content may still be */
    char path[];
};

typedef struct Diff {
    ChosenChanges chosen;
    Bulk bulk;
    char *top; /* what names are given from */
    PatchStyle style;
    Map before, after; /* Held, by path */
    size_t unshown;
    bool failed;
} Diff;

static void diff_clear(Diff *diff) {
    chosen_changes_clear(&diff->chosen);
    bulk_clear(&diff->bulk);
    map_free_values(&diff->before);
    map_free_values(&diff->after);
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

static void note_failure(Diff *diff, const char *path, const char *problem) {
    fflush(stdout);
    log_line("cannot show %s: %s", path_in_workspace(path, diff->chosen.workspace), problem);
    diff->failed = true;
}

/* ---- Gathering ---- */

static Held *hold(const Diff *diff, Map *all, const char *path, const Version *version) {
    if (!version_has_content(version) || !may_name(diff, path))
        return NULL;
    Held *held = map_get(all, str(path));
    if (held)
        return NULL;
    held = xalloc(sizeof(Held) + strlen(path) + 1);
    held->version = *version;
    held->now_at = memcpy(held->path, path, strlen(path));
    map_put(all, str(path), held);
    return held;
}

static void add_change(Diff *diff, const NetChange *change) {
    Held *before = hold(diff, &diff->before, change->from, &change->before);
    Held *after = hold(diff, &diff->after, change->path, &change->after);
    diff->unshown += !before && !after && !change_is_folder(change);
    if (!before || !after)
        return;
    before->other = after;
    before->now_at = after->path;
    after->other = before;
}

static void gather(Diff *diff) {
    VEC_EACH (change, &diff->chosen.changes) {
        if (bulk_folder_of(&diff->bulk, change).len)
            diff->unshown += !change_is_folder(change);
        else if (change->opaque)
            note_failure(diff, change->path,
                         "the journal does not have this renamed folder's files");
        else
            add_change(diff, change);
    }
}

/* ---- Printing ---- */

static bool fill_side(Diff *diff, const Held *held, Buf *content, PatchSide *side, Error *error) {
    if (!held)
        return true;
    const char *name = path_in_workspace(held->path, diff->top);
    const bool filled = !content || journal_content(diff->chosen.journal, &held->version,
                                                    held->now_at, MAX_FILE_BYTES, content, error);
    *side = (PatchSide){name + (name[0] == '/'), held->version.mode,
                        content ? buf_str(content) : (Str){0}};
    return filled;
}

/* Either may be NULL. */
static void print_pair(Diff *diff, const Held *before, const Held *after) {
    SCOPED(Buf) old = {0};
    SCOPED(Buf) new = {0};
    SCOPED(Buf) text = {0};
    PatchSide from = {0}, to = {0};
    Error error;
    const bool same = before && after && before->other == after &&
                      version_same_content(&before->version, &after->version);
    if (!fill_side(diff, before, same ? NULL : &old, &from, &error) ||
        !fill_side(diff, after, same ? NULL : &new, &to, &error) ||
        !patch_put(&text, from, to, diff->style, &error))
        note_failure(diff, (after ?: before)->path, error.text);
    else if (text.len)
        fwrite(text.data, 1, text.len, stdout);
    else
        diff->unshown++;
}

/*
 * What `held` is compared with, from `others`. git knows no change of type. Nor can it always apply
 * a rename from or to a name that another file takes, so such names are compared as they stand.
 */
static const Held *counterpart(const Held *held, const Map *own, const Map *others) {
    const Held *found = map_get(others, str(held->path));
    if (!found && held->other && !map_get(own, str(held->other->path)))
        found = held->other;
    return found && (found->version.mode & S_IFMT) == (held->version.mode & S_IFMT) ? found : NULL;
}

static void print_if_deleted(Str path UNUSED, void *held, void *context) {
    Diff *diff = context;
    if (!counterpart(held, &diff->before, &diff->after))
        print_pair(diff, held, NULL);
}

static void print_present(Str path UNUSED, void *held, void *context) {
    Diff *diff = context;
    print_pair(diff, counterpart(held, &diff->after, &diff->before), held);
}

int diff_main(const Options *options) {
    SCOPED(Diff) diff = {0};
    ChosenChanges *chosen = &diff.chosen;
    Error error;
    if (!changes_open(chosen, options, &error) || !changes_select(chosen, options, &error))
        return fail(&error);
    if (chosen->selection.run)
        journal_net_by_file(chosen->journal, &chosen->selection, &chosen->changes);
    const bool terminal = isatty(STDOUT_FILENO);
    diff.top = find_top(chosen->workspace);
    diff.style = (PatchStyle){.for_terminal = terminal,
                              .colour = terminal && !str(getenv("NO_COLOR")).len &&
                                        !streq(getenv("TERM") ?: "", "dumb"),
                              .sha256 = names_objects_by_sha256(diff.top)};
    bulk_find(&diff.bulk, chosen->workspace, &chosen->changes, chosen->selection.paths);
    gather(&diff);
    /* Deletions come first, since another file may take such a name. */
    map_each(&diff.before, print_if_deleted, &diff);
    map_each(&diff.after, print_present, &diff);
    fflush(stdout);
    if (diff.unshown)
        log_line("left out: %zu change%s in .git, in ignored folders, outside the project, or of a "
                 "kind that a patch cannot hold. `postern changes` lists all",
                 diff.unshown, diff.unshown == 1 ? "" : "s");
    return diff.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
