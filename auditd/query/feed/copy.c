#include "auditd/query/feed/copy.h"

#include "auditd/db/descriptors.h"
#include "auditd/db/record.h"
#include "auditd/db/schema.h"
#include "auditd/query/confinement.h"
#include "auditd/query/feed/report.h"
#include "auditd/query/progress.h"
#include "auditd/search/index.h"
#include "protocol/base/clock.h"
#include "protocol/base/scratch.h"
#include "protocol/ipc/places.h"

#include <unistd.h>

#define MAX_REMARKS 20
/* For the console. Records `first` to `last` of a log are missing just before the row at `place`.
 */
#define HOLES_TABLE                                                                                \
    "CREATE TABLE holes (place INTEGER PRIMARY KEY, first, last, since, until, host, log_id)"

typedef struct FeedCopy {
    const AuditOptions *options;
    Spool *spool;
    Sorter *by_time;
    const FeedLog *log;
    int64_t time, seq; /* the latest in that log so far */
    int64_t count;
    Buf line, scratch[FACETS];
    JsonDoc doc;
    Indexer indexer;
} FeedCopy;

static void copy_clear(FeedCopy *copy) {
    sorter_free(copy->by_time);
    buf_clear(&copy->line);
    for (size_t i = 0; i < FACETS; i++)
        buf_clear(&copy->scratch[i]);
    json_doc_clear(&copy->doc);
    block_clear(&copy->indexer.open);
    progress_end();
}
DEFINE_SCOPED(FeedCopy, copy_clear)

static bool note_record(void *context, const FeedLog *log, const FeedWalk *walk, Error *error) {
    FeedCopy *copy = context;
    const AuditOptions *options = copy->options;
    int64_t seq = walk->entry.seq;
    if (seq <= options->own_after || (options->own_before && seq >= options->own_before))
        return true;
    const bool goes_on = log && log == copy->log;
    /* Where records are missing before this one, `line` and `time` are the last one's seq and time.
     */
    Entry entry = {goes_on ? MAX(copy->time, walk->entry.time) : walk->entry.time,
                   ++copy->count,
                   .line = goes_on && seq > copy->seq + 1 ? copy->seq : 0,
                   .time = copy->time,
                   .type = ENTRY_WHOLE,
                   .text = walk->entry.text};
    copy->time = entry.group;
    copy->seq = seq;
    copy->log = log;
    bool was_joined = walk->text.data == walk->joined.data;
    return (!was_joined || spool_put(copy->spool, walk->text, &entry.text, error)) &&
           sorter_add(copy->by_time, &entry, error);
}

static Value text_or_null(const char *text) {
    return text[0] ? SQL_TEXT(text) : SQL_NULL;
}

static bool insert(FeedCopy *copy, Database *database, const Json *record, int64_t place,
                   Error *error) {
    AUTO_FREE char *event = record_text(record, "event"), *user = record_text(record, "user");
    AUTO_FREE char *workspace = record_text(record, "workspace");
    AUTO_FREE char *run = record_text(record, "session_id"), *call = record_text(record, "call_id");
    Hash leaf = leaf_hash(buf_str(&copy->line));
    Json found[FACETS];
    Value facets[FACETS];
    record_find_facets(found, record);
    for (size_t i = 0; i < FACETS; i++)
        facets[i] = record_facet_value(&found[i], &copy->scratch[i]);
    return index_insert(&copy->indexer, database,
                        VALUES(SQL_INT(place), SQL_INT(feed_time(record)), SQL_TEXT(event),
                               SQL_TEXT(user), SQL_TEXT(workspace), text_or_null(run),
                               text_or_null(call), facets[FACET_SERVER], facets[FACET_TOOL],
                               facets[FACET_STATUS], facets[FACET_EFFECT], facets[FACET_APPROVER],
                               facets[FACET_DURATION], SQL_INT(leaf_mark(&leaf)),
                               SQL_STR(buf_str(&copy->line))),
                        record_find_targets(record), error);
}

static bool note_hole(Database *database, const Entry *entry, const Json *record, int64_t place,
                      Error *error) {
    AUTO_FREE char *host = json_cstring(record_host(record)), *log = record_text(record, "log_id");
    return database_change(database, "INSERT INTO holes VALUES (?, ?, ?, ?, ?, ?, ?)",
                           VALUES(SQL_INT(place), SQL_INT(entry->line + 1),
                                  SQL_INT(feed_count(record, "seq") - 1), SQL_INT(entry->time),
                                  SQL_INT(entry->group), SQL_TEXT(host), SQL_TEXT(log)),
                           error);
}

/* Parts can spell anything, and a record is one line of JSON. */
static bool fill(FeedCopy *copy, Database *database, int64_t *unreadable, Error *error) {
    int64_t place = 0;
    for (const Entry *entry; sorter_next(copy->by_time, &entry, error);) {
        if (!entry)
            return database_commit(database, error);
        if (!spool_get(copy->spool, entry->text, &copy->line, error))
            break;
        const Json *record = record_parse(&copy->doc, buf_str(&copy->line), IGNORE_ERROR);
        if (!record || strpbrk(buf_text(&copy->line), "\r\n"))
            ++*unreadable;
        else if (!insert(copy, database, record, ++place, error) ||
                 (entry->line && !note_hole(database, entry, record, place, error)))
            break;
        progress_show("Indexing", (uint64_t)place, (double)place / (double)copy->count);
    }
    return false;
}

/* A feed may well be a part, or a plain export. A bundle claims to be whole. */
static void remark_on_logs(StoreReader *reader, const FeedVerdict *verdict) {
    size_t remarks = 0;
    VEC_EACH (each, &verdict->logs) {
        const FeedLog *log = each->log;
        if (!each->problem || !(each->is_forged || log->in_bundle || each->has_key))
            continue;
        AUTO_FREE char *text = xprintf("%s (%s): %s", log->id, log->host, each->problem);
        if (remarks++ < MAX_REMARKS)
            reader_remark(text, remarks == MAX_REMARKS
                                    ? "`postern audit verify --feed` lists them all.\n"
                                    : "");
        if (log->in_bundle)
            error_set(&reader->flaw, "a bundle is not as it was signed");
    }
}

bool copy_open(StoreReader *reader, const AuditOptions *options, Error *error) {
    SCOPED(Feed) feed = {0};
    SCOPED(FeedVerdict) verdict = {0};
    if (!feed_open(&feed, strings_list(&options->feeds), error))
        return false;
    int file = options->copy ? dup(STDOUT_FILENO) : scratch_open(error);
    if (file < 0)
        return false;
    descriptors_add_scratch(STORE_LOG, file);
    SCOPED(FeedCopy) copy = {options, feed.spool, sorter_new(feed.spool)};
    const Judging judging = {&(Trust){0}, .partial = true, (int64_t)clock_wall_ms(),
                             .record = note_record, &copy};
    reader->is_copy = reader->damage.renumbered = true;
    if (!(reader->confined = query_confine_to_scratch(error)) || !feed_read(&feed, true, error) ||
        !feed_judge(&feed, &judging, &verdict, error))
        return false;
    report_lines(&feed);
    int64_t unreadable = feed.damaged_count;
    if (!(reader->audit_log = database_open_scratch(&audit_log_schema, error)) ||
        !database_script(reader->audit_log, HOLES_TABLE, error) ||
        !fill(&copy, reader->audit_log, &unreadable, error))
        return error_prefix(error, "the scratch copy in TMPDIR");
    progress_end();
    if (unreadable > 0)
        error_set(&reader->flaw, "the answer has only what could be read");
    remark_on_logs(reader, &verdict);
    return true;
}
