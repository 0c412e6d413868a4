#include "supervisor/cli/changes/change_list.h"

#include "supervisor/cli/changes/bulk.h"
#include "supervisor/cli/output.h"

#define JSON_FORMAT 1
#define OPS (NET_MODE + 1)

typedef struct OpCounts {
    size_t of[OPS];
} OpCounts;

const char *path_in_workspace(const char *path, const char *workspace) {
    if (!path_within(path, workspace) || !workspace[1])
        return path;
    return path[strlen(workspace)] ? path + strlen(workspace) + 1 : ".";
}

static void put_counts(Buf *out, const OpCounts *counts) {
    static const char *const words[OPS] = {"created", "modified", "deleted", "renamed",
                                           "with a new mode"};
    const char *separator = "";
    for (size_t op = 0; op < OPS; op++) {
        if (!counts->of[op])
            continue;
        buf_printf(out, "%s%zu %s", separator, counts->of[op], words[op]);
        separator = ", ";
    }
}

static bool mode_changed(const NetChange *change) {
    return (change->before.mode & S_IFMT) == (change->after.mode & S_IFMT) &&
           change->before.mode != change->after.mode;
}

static char *describe(const NetChange *change, const char *workspace) {
    Buf text = {0};
    const char *slash = change_is_folder(change) ? "/" : "";
    if (change->op == NET_RENAME)
        buf_printf(&text, "%s%s -> ", path_in_workspace(change->from, workspace), slash);
    buf_printf(&text, "%s%s", path_in_workspace(change->path, workspace), slash);
    if (S_ISLNK(change->after.mode))
        buf_puts(&text, " (a link)");
    if (change->op == NET_RENAME && !*slash &&
        !version_same_content(&change->before, &change->after))
        buf_puts(&text, " (and modified)");
    if (mode_changed(change))
        buf_printf(&text, " (%o to %o)", change->before.mode & ALLPERMS,
                   change->after.mode & ALLPERMS);
    return buf_take(&text);
}

typedef struct BulkLines {
    ChangeList *list;
    const char *workspace;
} BulkLines;

static void add_bulk_line(Str key, void *counts, void *context) {
    const BulkLines *lines = context;
    AUTO_FREE char *folder = str_dup(key);
    Buf text = {0};
    buf_printf(&text, "%s/ (", path_in_workspace(folder, lines->workspace));
    put_counts(&text, counts);
    buf_putc(&text, ')');
    vec_push(&lines->list->lines, (ListedChange){"within", buf_take(&text)});
}

/* That a folder was made or removed goes without saying if that is said of something in it. */
static void find_parents(Map *parents, const NetChanges *changes) {
    VEC_EACH (change, changes)
        map_put(parents, (Str){change->path, (size_t)(strrchr(change->path, '/') - change->path)},
                change);
}

void change_list_make(ChangeList *list, const ChosenChanges *chosen) {
    SCOPED(Bulk) bulk = {0};
    SCOPED(Map) parents = {0};
    Map folders = {0};
    OpCounts counts = {0};
    Buf words = {0};
    size_t in_bulk = 0;
    bulk_find(&bulk, chosen->workspace, &chosen->changes, chosen->selection.paths);
    find_parents(&parents, &chosen->changes);
    VEC_EACH (change, &chosen->changes) {
        const Str folder = bulk_folder_of(&bulk, change);
        if (change_is_folder(change) && (change->op == NET_CREATE || change->op == NET_DELETE) &&
            map_get(&parents, str(change->path)))
            continue;
        if (!folder.len) {
            counts.of[change->op]++;
            vec_push(&list->lines,
                     (ListedChange){net_op_name(change->op), describe(change, chosen->workspace)});
            continue;
        }
        OpCounts *own = map_get(&folders, folder);
        if (!own)
            map_put(&folders, folder, own = NEW(OpCounts));
        own->of[change->op]++;
        in_bulk++;
    }
    map_each(&folders, add_bulk_line, &(BulkLines){list, chosen->workspace});
    map_free_values(&folders);
    put_counts(&words, &counts);
    if (in_bulk)
        buf_printf(&words, "%s%zu change%s in .git or ignored folders", words.len ? ", and " : "",
                   in_bulk, in_bulk == 1 ? "" : "s");
    list->counts = xstrdup(buf_text(&words));
    buf_clear(&words);
}

void change_list_clear(ChangeList *list) {
    VEC_EACH (line, &list->lines)
        free(line->what);
    vec_clear(&list->lines);
    free(list->counts);
}

void change_list_print(const ChangeList *list) {
    VEC_EACH (line, &list->lines)
        say("  %-7s %s", line->op, line->what);
}

static void add_version(Buf *out, const char *key, Journal *journal, Version *version,
                        const char *path) {
    if (!version_has_content(version))
        return;
    journal_hash(journal, version, path);
    const Digest digest = version_digest(version);
    json_add_text(out, key, digest.hex[0] ? digest.hex : NULL);
}

static void add_mode(Buf *out, const char *key, const Version *version) {
    json_put_key(out, key);
    buf_printf(out, "\"%o\"", version->mode & ALLPERMS);
}

void change_list_put_json(Buf *out, ChosenChanges *chosen) {
    buf_putc(out, '{');
    json_add_number(out, "schema_version", JSON_FORMAT);
    json_add_text(out, "workspace", chosen->workspace);
    json_add_text(out, "run", chosen->selection.run);
    json_add_text(out, "call_id", chosen->selection.call);
    json_open(out, "changes", '[');
    VEC_EACH (change, &chosen->changes) {
        const mode_t mode = change->after.mode ?: change->before.mode;
        json_put_comma(out);
        buf_putc(out, '{');
        json_add_text(out, "op", net_op_name(change->op));
        json_add_text(out, "path", change->path);
        json_add_text(out, "from", streq(change->from, change->path) ? NULL : change->from);
        add_version(out, "before", chosen->journal, &change->before, change->path);
        add_version(out, "after", chosen->journal, &change->after, change->path);
        if (!S_ISREG(mode))
            json_add_text(out, "type", S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other");
        if (mode_changed(change)) {
            add_mode(out, "mode_before", &change->before);
            add_mode(out, "mode_after", &change->after);
        }
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}
