#include "auditd/query/bundle.h"

#include "auditd/query/progress.h"
#include "auditd/search/scan.h"
#include "protocol/base/base64.h"
#include "protocol/base/file.h"
#include "protocol/json/splice.h"

#include <sys/stat.h>

/* Retention takes the oldest records, so a long stride keeps the export ahead of it. */
#define PAGE_BYTES (4 * MIB)

void bundle_put_header(Buf *out, const PublicKey *key, const Tree *pruned, int64_t checkpoints,
                       Str latest) {
    buf_printf(out, BUNDLE_HEADER_START "\"version\":%d", BUNDLE_FORMAT);
    json_add_text(out, "key", key_format(key).text);
    json_add_number(out, "pruned", (uint64_t)pruned->size);
    json_add_raw(out, "edge", str("\""));
    base64_put(out, tree_edge(pruned));
    buf_putc(out, '"');
    json_add_number(out, "checkpoints", (uint64_t)checkpoints);
    json_add_string(out, "latest", latest);
    buf_putc(out, '}');
}

void bundle_put_marks(Buf *out, const int64_t *marks, size_t count) {
    buf_puts(out, BUNDLE_MARKS_START);
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%016llx", (unsigned long long)marks[i]);
    buf_puts(out, "\"}");
}

void bundle_put_checkpoint(Buf *out, Str note) {
    buf_puts(out, BUNDLE_PROOF_START "\"checkpoint\"");
    json_add_string(out, "note", note);
    buf_putc(out, '}');
}

typedef struct BundleWriter {
    Database *audit_log;
    Query all; /* with the Damage */
    Head head;
    bool has_checkpoints; /* the earlier ones can be read */
    int64_t after;        /* the last seq in `out` or before it */
    int64_t marks[BUNDLE_MAX_MARKS];
    size_t mark_count;
    Buf out;
} BundleWriter;

static void writer_clear(BundleWriter *writer) {
    database_rollback(writer->audit_log);
    head_clear(&writer->head);
    buf_clear(&writer->out);
    progress_end();
}
DEFINE_SCOPED(BundleWriter, writer_clear)

static void end_marks(BundleWriter *writer) {
    if (writer->mark_count == 0)
        return;
    bundle_put_marks(&writer->out, writer->marks, writer->mark_count);
    buf_putc(&writer->out, '\n');
    writer->mark_count = 0;
}

static void put_checkpoint(BundleWriter *writer, Str note) {
    end_marks(writer);
    bundle_put_checkpoint(&writer->out, note);
    buf_putc(&writer->out, '\n');
}

static bool put_start(BundleWriter *writer, Error *error) {
    Head *head = &writer->head;
    int64_t earlier;
    Damage *damage = writer->all.damage;
    if (!head_load(head, writer->audit_log, error)) {
        scan_tolerate(writer->audit_log, damage, error);
        return error_prefix(error, "no bundle can be made, though a plain export may work");
    }
    if (!head->found)
        return error_set(error, "the log has no checkpoint");
    writer->has_checkpoints = database_number(
        writer->audit_log, "SELECT count(*) FROM checkpoints WHERE size > ? AND size < ?",
        VALUES(SQL_INT(head->pruned.size), SQL_INT(head->tree.size)), &earlier, error);
    if (!writer->has_checkpoints && !scan_tolerate(writer->audit_log, damage, error))
        return false;
    bundle_put_header(&writer->out, &head->key, &head->pruned, earlier + 1, buf_str(&head->note));
    buf_putc(&writer->out, '\n');
    writer->after = head->pruned.size;
    return true;
}

static bool put_record(BundleWriter *writer, const Found *found, Error *error) {
    writer->after = found->seq;
    writer->marks[writer->mark_count++] = found->mark;
    buf_put(&writer->out, found->line);
    buf_putc(&writer->out, '\n');
    if (writer->has_checkpoints && found->seq < writer->head.tree.size) {
        SCOPED(Rows)
        row = database_query(writer->audit_log, "SELECT note FROM checkpoints WHERE size = ?",
                             VALUES(SQL_INT(found->seq)), error);
        if (rows_next(&row))
            put_checkpoint(writer, rows_bytes(&row, 0));
        if (row.failed && !scan_tolerate(writer->audit_log, writer->all.damage, error))
            return false;
    }
    if (writer->mark_count == BUNDLE_MAX_MARKS)
        end_marks(writer);
    return true;
}

static bool put_page(BundleWriter *writer, bool *more, Error *error) {
    int64_t pruned, last = writer->head.tree.size;
    if (!database_number(writer->audit_log, "SELECT pruned FROM head", NULL, &pruned, error))
        return false;
    if (pruned > writer->after)
        return error_set(error, "retention pruned records that the bundle still needed; export "
                                "again, straight to a file");
    Scan scan = {writer->audit_log, &writer->all, SCAN_TABLE, .low = writer->after + 1,
                 .high = last};
    Found found;
    bool done = true;
    while (done && scan.low <= last && writer->out.len < PAGE_BYTES)
        done = scan_next(&scan, &found, error) && (!found.seq || put_record(writer, &found, error));
    scan_pause(&scan);
    *more = scan.low <= last;
    return done;
}

bool bundle_export(Database *audit_log, Damage *damage, int fd, Error *error) {
    struct stat status;
    if (!audit_log)
        return error_set(error, "there is no log");
    SCOPED(BundleWriter) writer = {.audit_log = audit_log, .all.damage = damage};
    /* A read that stayed open while a pipe waits would make auditd's journal grow without end. */
    bool may_wait = fstat(fd, &status) < 0 || !S_ISREG(status.st_mode);
    if (!database_script(audit_log, "BEGIN", error) || !put_start(&writer, error))
        return false;
    int64_t pruned = writer.head.pruned.size, total = writer.head.tree.size - pruned;
    for (bool more = true; more;) {
        if (!put_page(&writer, &more, error))
            return false;
        if (!more)
            put_checkpoint(&writer, buf_str(&writer.head.note));
        /* The new transaction reads nothing until the next page. */
        if (may_wait)
            database_rollback(audit_log);
        if ((may_wait && !database_script(audit_log, "BEGIN", error)) ||
            !fd_write_all(fd, buf_str(&writer.out), error))
            return false;
        buf_resize(&writer.out, 0);
        progress_show("Exporting", (uint64_t)(writer.after - pruned),
                      (double)(writer.after - pruned) / (double)MAX(total, 1));
    }
    return true;
}
