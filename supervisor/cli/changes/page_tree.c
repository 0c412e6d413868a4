/* The console's requests "changes" and "diffs": the list of what changed, and what is in the files.
 */
#include "supervisor/cli/changes/page_choice.h"
#include "supervisor/cli/changes/page_secrets.h"
#include "supervisor/cli/changes/patch.h"
#include "supervisor/cli/changes/spelling.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#define MAX_COMPARED_BYTES (8 * MIB)
#define MAX_HUNK_BYTES (512 * KIB)
/* An answer ends after this many files, or with the one that takes it past this size. */
#define ANSWER_FILES 20
#define ANSWER_BYTES MIB

typedef struct BulkCounts {
    size_t of[NET_MODE + 1];
} BulkCounts;

typedef struct BulkWriter {
    Buf *out;
    const ChosenChanges *chosen;
} BulkWriter;

/* That a folder was made or removed goes without saying if that is said of something in it. */
static bool goes_without_saying(const NetChanges *changes, const NetChange *change) {
    if (!change_is_folder(change) || (change->op != NET_CREATE && change->op != NET_DELETE))
        return false;
    AUTO_FREE char *inside = xprintf("%s/", change->path);
    const NetChange *low = change, *high = changes->data + changes->count;
    while (low < high) {
        const NetChange *middle = low + (high - low) / 2;
        if (strcmp(middle->path, inside) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < changes->data + changes->count && starts_with(low->path, inside);
}

/* A selection also brings the other end of a rename, and the folders that a file needs. */
static bool is_listed(const ChosenChanges *chosen, const NetChange *change) {
    const List paths = chosen->selection.paths;
    return !goes_without_saying(&chosen->changes, change) &&
           (!paths || path_within_any(change->path, paths) || path_within_any(change->from, paths));
}

/* ---- The list ---- */

static void put_bulk(Str folder, void *counts, void *context) {
    const BulkWriter *writer = context;
    AUTO_FREE char *path = str_dup(folder);
    json_add_spliced(writer->out, str("{\"path\":"));
    page_put_path(writer->out, writer->chosen, path);
    json_open(writer->out, "counts", '{');
    for (NetOp op = NET_CREATE; op <= NET_MODE; op++)
        json_add_number(writer->out, net_op_name(op), ((BulkCounts *)counts)->of[op]);
    buf_puts(writer->out, "}}");
}

/* There may be very many, so each is only [op, path], with a third member for a folder. */
static void put_row(Buf *out, const ChosenChanges *chosen, const NetChange *change) {
    json_put_comma(out);
    buf_puts(out, "[\"");
    buf_puts(out, net_op_name(change->op));
    buf_puts(out, "\",");
    page_put_path(out, chosen, change->path);
    buf_puts(out, change_is_folder(change) ? ",true]" : "]");
}

int page_changes_main(const Options *options) {
    SCOPED(PageChoice) choice = {0};
    SCOPED(Buf) out = {0};
    const ChosenChanges *chosen = &choice.chosen;
    Map folders = {0};
    Error error;
    if (!page_choose(&choice, options, &error))
        return fail(&error);
    buf_putc(&out, '{');
    json_add_spelt(&out, "workspace", str(chosen->workspace));
    json_add_bool(&out, "journaled", chosen->selection.run);
    json_add_bool(&out, "read_only", options->read_only);
    json_add_number(&out, "turns", choice.turns);
    json_open(&out, "changes", '[');
    VEC_EACH (change, &chosen->changes) {
        if (!is_listed(chosen, change))
            continue;
        const Str folder = bulk_folder_of(&choice.bulk, change);
        if (!folder.len) {
            put_row(&out, chosen, change);
            continue;
        }
        BulkCounts *counts = map_get(&folders, folder);
        if (!counts)
            map_put(&folders, folder, counts = NEW(BulkCounts));
        counts->of[change->op]++;
    }
    buf_putc(&out, ']');
    json_open(&out, "bulk", '[');
    map_each(&folders, put_bulk, &(BulkWriter){&out, chosen});
    map_free_values(&folders);
    buf_puts(&out, "]}");
    print_json(buf_str(&out));
    return EXIT_SUCCESS;
}

/* ---- What is in the files ---- */

static void add_version(Buf *out, const char *key, const Version *version) {
    if (!version->mode)
        return;
    json_open(out, key, '{');
    json_add_text(out, "type", page_type_name(version->mode));
    json_add_number(out, "mode", version->mode & ALLPERMS);
    json_add_number(out, "size", version->size);
    buf_putc(out, '}');
}

static bool read_version(Journal *journal, const Version *version, const char *path, Buf *content) {
    return !version_has_content(version) ||
           journal_content(journal, version, path, MAX_COMPARED_BYTES, content, IGNORE_ERROR);
}

static void add_hunks(Buf *out, Str hunks) {
    Str kept = str_head(hunks, MAX_HUNK_BYTES);
    const char *end = kept.len < hunks.len ? memrchr(kept.data, '\n', kept.len) : NULL;
    if (end && end > strchr(kept.data, '\n'))
        kept.len = (size_t)(end + 1 - kept.data);
    json_add_spelt(out, "hunks", kept);
    json_add_bool(out, "cut", kept.len < hunks.len);
}

/* Adds the difference if it can be shown. Returns what the page is to say of the content. */
static const char *add_content(Buf *out, Journal *journal, const Protections *secrets,
                               const NetChange *change) {
    SCOPED(Buf) old = {0};
    SCOPED(Buf) new = {0};
    SCOPED(Buf) hunks = {0};
    const Version *before = &change->before, *after = &change->after;
    Error error;
    if ((!version_has_content(before) && !version_has_content(after)) ||
        version_same_content(before, after))
        return "same";
    if (protections_check(secrets, change->path, false, false) ||
        protections_check(secrets, change->from, false, false))
        return "secret";
    if (MAX(before->size, after->size) > MAX_COMPARED_BYTES)
        return "large";
    if (!read_version(journal, before, change->path, &old))
        return "old lost";
    if (!read_version(journal, after, change->path, &new))
        return "new lost";
    if (patch_is_binary(buf_str(&old)) || patch_is_binary(buf_str(&new)))
        return "binary";
    if (str_equal(buf_str(&old), buf_str(&new)))
        return old.len ? "same" : "empty";
    if (!patch_put_hunks(&hunks, buf_str(&old), buf_str(&new), &error)) {
        json_add_text(out, "problem", error.text);
        return "failed";
    }
    add_hunks(out, buf_str(&hunks));
    return "text";
}

static void put_file(Buf *out, const ChosenChanges *chosen, const Protections *secrets,
                     const NetChange *change) {
    json_add_spliced(out, str("{\"path\":"));
    page_put_path(out, chosen, change->path);
    json_put_key(out, "from");
    page_put_path(out, chosen, change->from);
    json_add_text(out, "op", net_op_name(change->op));
    add_version(out, "before", &change->before);
    add_version(out, "after", &change->after);
    json_add_bool(out, "shared", change->interrupted || change->doubtful);
    json_add_text(out, "content", add_content(out, chosen->journal, secrets, change));
    buf_putc(out, '}');
}

/* As in a patch, what lies outside the workspace is shown only to one who names it. */
static bool is_shown(const PageChoice *choice, const NetChange *change) {
    const ChosenChanges *chosen = &choice->chosen;
    const List paths = chosen->selection.paths;
    return is_listed(chosen, change) && !bulk_folder_of(&choice->bulk, change).len &&
           ((path_within(change->path, chosen->workspace) &&
             path_within(change->from, chosen->workspace)) ||
            (paths && !path_within(chosen->workspace, paths[0])));
}

/* Its first word is how many files to skip. */
int page_diffs_main(const Options *given) {
    SCOPED(PageChoice) choice = {0};
    SCOPED(Buf) out = {0};
    Options options = *given;
    Error error;
    const size_t skip = strtoul(*options.words++, NULL, 10);
    options.words_after_dashes = --options.word_count;
    /* Before the choice, which may give up root's rights. */
    AUTO(Protections) *secrets = page_secrets(&options, &error);
    if (!secrets || !page_choose(&choice, &options, &error))
        return fail(&error);
    size_t total = 0;
    buf_puts(&out, "{\"files\":[");
    VEC_EACH (change, &choice.chosen.changes)
        if (is_shown(&choice, change) && total++ >= skip && total - skip <= ANSWER_FILES &&
            out.len < ANSWER_BYTES)
            put_file(&out, &choice.chosen, secrets, change);
    buf_putc(&out, ']');
    json_add_number(&out, "total", total);
    buf_putc(&out, '}');
    print_json(buf_str(&out));
    return EXIT_SUCCESS;
}
