#include "auditd/query/feed/feed.h"

#include "auditd/db/record.h"
#include "auditd/query/bundle.h"
#include "auditd/query/feed/saved.h"
#include "auditd/query/progress.h"
#include "protocol/base/base64.h"
#include "protocol/base/time_parse.h"
#include "protocol/ipc/health.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_RECORD_BYTES (32 * MIB)
#define MAX_NAME_BYTES 127
#define PROGRESS_LINES 4096

typedef struct MarkedRecord {
    int64_t seq, mark;
} MarkedRecord;

typedef struct FeedReading {
    Feed *feed;
    bool keep_all;
    FeedLog *bundled; /* the log whose bundle this is */
    KeyText bundle_key;
    MarkedRecord unchecked[BUNDLE_MAX_MARKS]; /* of that log, since its last proof line */
    size_t unchecked_count;                   /* with those that had no room */
    int64_t bytes, total_bytes;
    Buf text, scratch;
} FeedReading;

static void reading_clear(FeedReading *reading) {
    buf_clear(&reading->text);
    buf_clear(&reading->scratch);
    progress_end();
}
DEFINE_SCOPED(FeedReading, reading_clear)

bool feed_open(Feed *feed, List paths, Error *error) {
    struct rlimit files;
    *feed = (Feed){.spool = spool_new()};
    feed->named = sorter_new(feed->spool);
    /* A folder of CI jobs' bundles soon has more than the usual 1,024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    LIST_EACH (path, paths) {
        int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(error, "cannot open %s", path);
        vec_push(&feed->files, (FeedFile){path, fd, INT64_MAX});
    }
    return true;
}

void feed_clear(Feed *feed) {
    VEC_EACH (file, &feed->files)
        close_fd(&file->fd);
    VEC_EACH (each, &feed->logs) {
        free((*each)->id);
        free((*each)->host);
        vec_clear(&(*each)->keys);
        vec_clear(&(*each)->altered);
    }
    map_free_values(&feed->by_id);
    vec_clear(&feed->files);
    vec_clear(&feed->logs);
    vec_clear(&feed->damaged);
    vec_clear(&feed->unfinished);
    sorter_free(steal(&feed->named));
    sorter_free(steal(&feed->unnamed));
    spool_free(steal(&feed->spool));
}

const char *feed_locate(const Feed *feed, int64_t line, int64_t *number) {
    const FeedFile *found = feed->files.data;
    while (found + 1 < feed->files.data + feed->files.count && found[1].lines_before < line)
        found++;
    *number = line - found->lines_before;
    return found->path;
}

char *feed_name_line(const Feed *feed, int64_t line) {
    int64_t number;
    const char *path = feed_locate(feed, line, &number);
    bool several = feed->files.count > 1;
    return xprintf("line %lld%s%s", (long long)number, several ? " of " : "", several ? path : "");
}

int64_t feed_count(const Json *object, const char *key) {
    const Json *number = json_get(object, key);
    double count = json_is_integer(number) ? json_double(number, -1) : -1;
    return count >= 0 && count <= (double)TREE_MAX_SIZE ? (int64_t)count : -1;
}

int64_t feed_time(const Json *record) {
    AUTO_FREE char *timestamp = json_cstring(json_get(record, "timestamp"));
    int64_t time;
    return timestamp && time_parse_date(timestamp, &time) ? MAX(time, 0) : 0;
}

static void note_damage(void *context, const char *why, bool is_end) {
    Feed *feed = ((FeedReading *)context)->feed;
    if (is_end)
        vec_push(&feed->unfinished, feed->lines);
    else if (feed->damaged_count++ < MAX_DAMAGED_LISTED)
        vec_push(&feed->damaged, (DamagedLine){feed->lines, why});
}

/* Returns true, since the other lines are read all the same. */
static bool pass_over(FeedReading *reading, const char *why) {
    note_damage(reading, why, false);
    return true;
}

/* NULL after it has noted why. */
static FeedLog *find_log(FeedReading *reading, Str id) {
    Feed *feed = reading->feed;
    FeedLog *log = map_get(&feed->by_id, id);
    if (log)
        return log;
    if (id.len == 0 || id.len > MAX_NAME_BYTES || memchr(id.data, '\0', id.len)) {
        pass_over(reading, "has a log_id that no log can have");
    } else if (feed->logs.count == MAX_FEED_LOGS) {
        pass_over(reading, "is of a log past the " SPELL(MAX_FEED_LOGS) " that one command reads");
    } else {
        log = NEW(FeedLog);
        *log = (FeedLog){(int64_t)feed->logs.count, str_dup(id), xstrdup(""), .host_seq = -1};
        map_put(&feed->by_id, id, log);
        vec_push(&feed->logs, log);
    }
    return log;
}

static void note_host(FeedReading *reading, FeedLog *log, const Json *message, int64_t seq) {
    const Json *host = seq > log->host_seq ? record_host(message) : NULL;
    if (!host)
        return;
    Str name = str_head(json_string(host, &reading->scratch), MAX_NAME_BYTES);
    log->host_seq = seq;
    if (!str_equal(name, str(log->host))) {
        free(log->host);
        log->host = str_dup(name);
    }
}

static void note_key(FeedLog *log, Str text) {
    PublicKey key;
    if (log->keys.count == MAX_LOG_KEYS || !key_parse(&key, text))
        return;
    VEC_EACH (known, &log->keys)
        if (key_equal(known, &key))
            return;
    vec_push(&log->keys, key);
}

/* `log` is NULL for a record that names none. */
static bool add(Feed *feed, const FeedLog *log, Entry *entry, Str text, Error *error) {
    entry->group = log ? log->index : 0;
    entry->line = feed->lines;
    if (!log && !feed->unnamed)
        feed->unnamed = sorter_new(feed->spool);
    return (entry->type == ENTRY_HASHED || spool_put(feed->spool, text, &entry->text, error)) &&
           sorter_add(log ? feed->named : feed->unnamed, entry, error);
}

static bool add_edge(FeedReading *reading, const FeedLog *log, int64_t size, const Json *edge,
                     Error *error) {
    if (!base64_read(json_string(edge, &reading->scratch), &reading->text) ||
        !tree_restore(&(Tree){0}, size, buf_str(&reading->text)))
        return pass_over(reading, "has an edge that does not suit its size");
    return add(reading->feed, log, &(Entry){.seq = size, .type = ENTRY_EDGE},
               buf_str(&reading->text), error);
}

/* The note says which log it is of. *log stays NULL if the line is damaged. */
static bool add_checkpoint(FeedReading *reading, const Json *note_text, const char *key,
                           Checkpoint *checkpoint, FeedLog **log, Error *error) {
    Str note = json_string(note_text, &reading->scratch);
    *log = NULL;
    if (!checkpoint_read(checkpoint, note))
        return pass_over(reading, memmem(note.data ?: "", note.len, "\\n", 2)
                                      ? "has its backslashes doubled, as by COPY; use `psql -At`"
                                      : "has a note that is not a checkpoint");
    if (!(*log = find_log(reading, str(checkpoint->origin))))
        return true;
    note_key(*log, str(key));
    buf_resize(&reading->text, 0);
    buf_printf(&reading->text, "%s\n", key);
    buf_put(&reading->text, note);
    return add(reading->feed, *log, &(Entry){.seq = checkpoint->size, .type = ENTRY_CHECKPOINT},
               buf_str(&reading->text), error);
}

/* False for a key that is there, and is none. */
static bool read_key(FeedReading *reading, const Json *message, KeyText *text) {
    const Json *member = json_get(message, "key");
    PublicKey key;
    *text = (KeyText){0};
    if (key_parse(&key, json_string(member, &reading->scratch)))
        *text = key_format(&key);
    return !member || text->text[0];
}

static bool take_checkpoint(FeedReading *reading, const Json *message, Error *error) {
    const Json *id = json_get(message, "log_id"), *edge = json_get(message, "edge");
    Checkpoint checkpoint;
    KeyText key;
    FeedLog *log;
    if (!read_key(reading, message, &key))
        return pass_over(reading, "has a key that is none");
    if (!add_checkpoint(reading, json_get(message, "note"), key.text, &checkpoint, &log, error))
        return false;
    if (!log)
        return true;
    if (feed_count(message, "size") != checkpoint.size || (id && !json_string_is(id, log->id)))
        return pass_over(reading, "names another log or size than its note does");
    log->is_old |= !id;
    log->is_forwarded = true;
    log->in_bundle = false;
    note_host(reading, log, message, 0);
    return !edge || add_edge(reading, log, checkpoint.size, edge, error);
}

/* Marks are not signed, so they prove nothing. They only place an edit more closely than the
 * checkpoints can. A line may have been deleted, so a record's mark is looked for among all. */
static void check_marks(FeedReading *reading, const Json *message, size_t count) {
    const Str marks = json_string(json_get(message, "marks"), &reading->scratch);
    FeedLog *log = reading->bundled;
    if (!log || count > MIN(BUNDLE_MAX_MARKS, marks.len / MARK_DIGITS))
        return;
    for (size_t i = 0; i < count && log->altered.count < MAX_ALTERED_LISTED; i++) {
        char mark[MARK_DIGITS + 1];
        const size_t start = i * MARK_DIGITS;
        snprintf(mark, sizeof(mark), "%016llx", (unsigned long long)reading->unchecked[i].mark);
        if (memcmp(marks.data + start, mark, MARK_DIGITS) != 0 &&
            !memmem(marks.data, marks.len, mark, MARK_DIGITS))
            vec_push(&log->altered, reading->unchecked[i].seq);
    }
}

static void await_marks(FeedReading *reading, int64_t seq, Hash leaf) {
    if (reading->unchecked_count < BUNDLE_MAX_MARKS)
        reading->unchecked[reading->unchecked_count] = (MarkedRecord){seq, leaf_mark(&leaf)};
    reading->unchecked_count++;
}

static bool take_proof(FeedReading *reading, const Json *message, Error *error) {
    const Json *kind = json_get(message, "proof");
    Checkpoint checkpoint;
    FeedLog *log;
    const size_t unchecked = reading->unchecked_count;
    reading->unchecked_count = 0;
    if (json_string_is(kind, "marks")) {
        check_marks(reading, message, unchecked);
        return true;
    }
    if (json_string_is(kind, "checkpoint"))
        return add_checkpoint(reading, json_get(message, "note"), "", &checkpoint, &log, error);
    reading->bundled = NULL;
    if (feed_count(message, "version") > BUNDLE_FORMAT)
        return error_set(error,
                         "a bundle has format %lld, and this version of Postern knows only "
                         "format %d; use a newer one",
                         (long long)feed_count(message, "version"), BUNDLE_FORMAT);
    if (!json_string_is(kind, "postern-bundle") ||
        !read_key(reading, message, &reading->bundle_key))
        return pass_over(reading, "is not a line of a bundle");
    if (!add_checkpoint(reading, json_get(message, "latest"), reading->bundle_key.text, &checkpoint,
                        &reading->bundled, error))
        return false;
    if (!reading->bundled)
        return true;
    reading->bundled->in_bundle = !reading->bundled->is_forwarded;
    return add_edge(reading, reading->bundled, feed_count(message, "pruned"),
                    json_get(message, "edge"), error);
}

static uint32_t tag_of(const Json *record) {
    Str id = json_raw(json_get(record, "event_id"));
    uint32_t hash = 2166136261;
    for (size_t i = 0; i < id.len; i++)
        hash = (hash ^ (uint8_t)id.data[i]) * 16777619;
    return hash;
}

static bool take_part(FeedReading *reading, const FeedLog *log, Entry *entry, const Json *part,
                      Error *error) {
    int64_t offset = feed_count(part, "offset"), of = feed_count(part, "of");
    Str text = json_string(json_get(part, "text"), &reading->text);
    if (offset < 0 || text.len == 0 || of > (int64_t)MAX_RECORD_BYTES ||
        offset + (int64_t)text.len > of)
        return pass_over(reading, "has a part that fits no record");
    entry->type = ENTRY_PART;
    entry->part.offset = (uint64_t)offset;
    entry->part.of = (uint64_t)of;
    return add(reading->feed, log, entry, text, error);
}

static bool take_record(FeedReading *reading, const Json *record, int64_t seq, Error *error) {
    const Json *id = json_get(record, "log_id"), *part = json_get(record, "part");
    FeedLog *log = id ? find_log(reading, json_string(id, &reading->scratch)) : reading->bundled;
    Entry entry = {
        .seq = seq, .time = feed_time(record), .tag = tag_of(record), .type = ENTRY_WHOLE};
    Str line = json_raw(record);
    if (id && !log)
        return true;
    /* What is around a part is not signed. */
    if (log)
        note_host(reading, log, record, part ? 0 : seq);
    if (part)
        return take_part(reading, log, &entry, part, error);
    if (log && json_get(record, "seq")->data != line.data + strlen("{\"seq\":"))
        log->reprinted = true;
    if (!reading->keep_all &&
        !json_string_in(json_get(record, "event"),
                        LIST(HEARTBEAT_EVENT, "config", FORWARD_EVENT, KEY_EVENT, RETENTION_EVENT,
                             GAP_EVENT, CI_EVENT))) {
        entry.type = ENTRY_HASHED;
        entry.leaf = leaf_hash(line);
    }
    if (!reading->keep_all && log && log == reading->bundled)
        await_marks(reading, seq, entry.type == ENTRY_HASHED ? entry.leaf : leaf_hash(line));
    return add(reading->feed, log, &entry, line, error);
}

static bool take_message(void *context, const Json *message, Error *error) {
    FeedReading *reading = context;
    int64_t seq = feed_count(message, "seq");
    const Json *event = json_get(message, "event");
    reading->bytes += message->len;
    if (reading->feed->lines % PROGRESS_LINES == 0)
        progress_show("Reading", (uint64_t)reading->feed->lines,
                      reading->bytes < reading->total_bytes
                          ? (double)reading->bytes / (double)reading->total_bytes
                          : 0);
    if (seq > 0 && json_is(event, JSON_STRING))
        return take_record(reading, message, seq, error);
    if (json_string_is(event, "checkpoint"))
        return take_checkpoint(reading, message, error);
    if (json_get(message, "proof"))
        return take_proof(reading, message, error);
    return json_string_is(event, "refusal") || pass_over(reading, "is not a message of Postern's");
}

/* If only one log was sent before records named theirs, all such records are its own. */
static bool adopt_unnamed(Feed *feed, Error *error) {
    const FeedLog *old = NULL;
    VEC_EACH (log, &feed->logs) {
        if ((*log)->is_old && old)
            return true;
        old = (*log)->is_old ? *log : old;
    }
    if (!old || !feed->unnamed)
        return true;
    AUTO(Sorter) *unnamed = steal(&feed->unnamed);
    for (const Entry *next; sorter_next(unnamed, &next, error);) {
        if (!next)
            return true;
        Entry entry = *next;
        entry.group = old->index;
        if (!sorter_add(feed->named, &entry, error))
            break;
    }
    return false;
}

bool feed_read(Feed *feed, bool keep_all, Error *error) {
    SCOPED(FeedReading) reading = {feed, keep_all};
    struct stat status;
    VEC_EACH (file, &feed->files)
        reading.total_bytes += fstat(file->fd, &status) == 0 ? status.st_size : 0;
    VEC_EACH (file, &feed->files) {
        file->lines_before = feed->lines;
        reading.bundled = NULL;
        if (!saved_each_message(file->fd,
                                &(SavedVisitor){take_message, note_damage, &reading, &feed->lines},
                                error))
            return error_prefix(error, "%s", file->path);
    }
    return adopt_unnamed(feed, error);
}
