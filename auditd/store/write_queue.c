#include "auditd/store/write_queue.h"

#include "auditd/store/health.h"
#include "auditd/store/recovery.h"

typedef enum EntryKind {
    ENTRY_RECORD,
    ENTRY_ATTACHMENT,
    ENTRY_WRITE,
    ENTRY_RECOVERY,
    ENTRY_HANDOVER,
    ENTRY_LOSS,
} EntryKind;

typedef struct QueuedWrite {
    STAILQ_ENTRY(QueuedWrite) place;
    EntryKind kind;
    Author *author; /* NULL for auditd's own */
    uint64_t serial;
    size_t size;
    union {
        Record record;
        Message_attachment attachment;
        Message_state_write write;
        Origins living;
        Handover handover;
        const char *loss;
    };
    char bytes[];
} QueuedWrite;

bool write_queue_open(WriteQueue *write_queue, Error *error) {
    *write_queue = (WriteQueue){0};
    STAILQ_INIT(&write_queue->queue);
    return audit_log_open(&write_queue->audit_log, error) &&
           (write_queue->state = state_open(write_queue->audit_log.database, error));
}

bool write_queue_meet(WriteQueue *write_queue, Author *author, Error *error) {
    if (!origin_load(write_queue->state, author->origin, &author->saved[BOOK_STATE], error) ||
        !origin_load(write_queue->audit_log.database, author->origin,
                     &author->saved[BOOK_AUDIT_LOG], error))
        return false;
    memcpy(author->applied, author->saved, sizeof(author->applied));
    return true;
}

/* Copies what the texts and slices point at into one new entry, and points them at the copies.
 * As on a link, a NULL text becomes "". */
static QueuedWrite *entry_new(EntryKind kind, const char **const *texts, Str *const *slices) {
    size_t size = sizeof(QueuedWrite);
    for (size_t i = 0; texts[i]; i++)
        size += str(*texts[i]).len + 1;
    for (size_t i = 0; slices[i]; i++)
        size += slices[i]->len;
    QueuedWrite *entry = xrealloc(NULL, size, 1);
    *entry = (QueuedWrite){.kind = kind, .size = size};
    char *at = entry->bytes;
    for (size_t i = 0; texts[i]; i++) {
        const char *text = *texts[i] ?: "";
        *texts[i] = at;
        at = stpcpy(at, text) + 1;
    }
    for (size_t i = 0; slices[i]; i++) {
        Str slice = *slices[i];
        slices[i]->data = at;
        at = slice.len ? mempcpy(at, slice.data, slice.len) : at;
    }
    return entry;
}
#define TEXTS_AT(...) ((const char **const[]){__VA_ARGS__, NULL})
#define SLICES_AT(...) ((Str *const[]){__VA_ARGS__, NULL})

static bool changes_state(const QueuedWrite *entry) {
    return entry->kind == ENTRY_WRITE || entry->kind == ENTRY_RECOVERY;
}

static void enqueue(WriteQueue *write_queue, QueuedWrite *entry, Author *author, uint64_t serial) {
    entry->author = author;
    entry->serial = serial;
    if (author)
        author->queued++;
    write_queue->queued_bytes += entry->size;
    write_queue->queued_for_state += changes_state(entry);
    STAILQ_INSERT_TAIL(&write_queue->queue, entry, place);
}

static void dequeue(WriteQueue *write_queue) {
    AUTO_FREE QueuedWrite *entry = STAILQ_FIRST(&write_queue->queue);
    STAILQ_REMOVE_HEAD(&write_queue->queue, place);
    write_queue->queued_bytes -= entry->size;
    write_queue->queued_for_state -= changes_state(entry);
    if (entry->author) {
        entry->author->queued--;
        entry->author->committed = MAX(entry->author->committed, entry->serial);
    } else if (entry->kind == ENTRY_RECOVERY) {
        vec_clear(&entry->living);
    }
}

void write_queue_close(WriteQueue *write_queue) {
    while (!STAILQ_EMPTY(&write_queue->queue))
        dequeue(write_queue);
    state_close(steal(&write_queue->state), write_queue->audit_log.database);
    audit_log_close(&write_queue->audit_log);
}

bool write_queue_add_record(WriteQueue *write_queue, Author *author, const Message_record *record,
                            Error *error) {
    Message_record copy = *record;
    AUTO_FREE QueuedWrite *entry =
        entry_new(ENTRY_RECORD,
                  TEXTS_AT(&copy.event, &copy.user, &copy.workspace, &copy.run, &copy.call_id,
                           &copy.caller, &copy.intent),
                  SLICES_AT(&copy.fields, &copy.receipt));
    entry->record.message = copy;
    if (!record_index(&entry->record, error))
        return false;
    enqueue(write_queue, steal(&entry), author, copy.serial);
    return true;
}

void write_queue_add_attachment(WriteQueue *write_queue, Author *author,
                                const Message_attachment *attachment) {
    Message_attachment copy = *attachment;
    QueuedWrite *entry = entry_new(ENTRY_ATTACHMENT,
                                   TEXTS_AT(&copy.run, &copy.call_id, &copy.name, &copy.media_type),
                                   SLICES_AT(&copy.bytes));
    entry->attachment = copy;
    enqueue(write_queue, entry, author, copy.serial);
}

void write_queue_add_write(WriteQueue *write_queue, Author *author,
                           const Message_state_write *write) {
    Message_state_write copy = *write;
    QueuedWrite *entry = entry_new(ENTRY_WRITE, TEXTS_AT(&copy.user, &copy.workspace, &copy.key),
                                   SLICES_AT(&copy.value));
    entry->write = copy;
    enqueue(write_queue, entry, author, copy.serial);
}

void write_queue_add_recovery(WriteQueue *write_queue, Origins living) {
    QueuedWrite *entry = entry_new(ENTRY_RECOVERY, TEXTS_AT(NULL), SLICES_AT(NULL));
    vec_push(&living, GAP_MARK_ORIGIN);
    entry->living = living;
    enqueue(write_queue, entry, NULL, 0);
}

void write_queue_add_handover(WriteQueue *write_queue, Handover handover) {
    QueuedWrite *entry = entry_new(ENTRY_HANDOVER, TEXTS_AT(NULL), SLICES_AT(NULL));
    entry->handover = handover;
    enqueue(write_queue, entry, NULL, 0);
}

void write_queue_add_loss(WriteQueue *write_queue, const char *loss) {
    QueuedWrite *entry = entry_new(ENTRY_LOSS, TEXTS_AT(&loss), SLICES_AT(NULL));
    entry->loss = loss;
    enqueue(write_queue, entry, NULL, 0);
}

bool write_queue_holds_back(const WriteQueue *write_queue, const Author *author,
                            const Message_state_read *read) {
    for (const QueuedWrite *entry = STAILQ_FIRST(&write_queue->queue); entry;
         entry = STAILQ_NEXT(entry, place))
        if (entry->kind == ENTRY_WRITE && entry->author == author &&
            entry->write.space == read->space &&
            (read->prefix ? starts_with : streq)(entry->write.key, read->key))
            return true;
    return false;
}

static bool apply(WriteQueue *write_queue, const QueuedWrite *entry, Error *error) {
    Author *author = entry->author;
    if (entry->kind == ENTRY_HANDOVER)
        return gap_hand_over(&write_queue->audit_log, entry->handover, error);
    if (entry->kind == ENTRY_LOSS)
        return gap_record_loss(&write_queue->audit_log, entry->loss, error);
    if (!author)
        return recover_calls(&write_queue->audit_log, write_queue->state, &entry->living, error);
    uint64_t *applied = &author->applied[entry->kind == ENTRY_RECORD ? BOOK_AUDIT_LOG : BOOK_STATE];
    if (entry->serial <= *applied)
        return true;
    *applied = entry->serial;
    if (entry->kind == ENTRY_RECORD)
        return audit_log_append(&write_queue->audit_log, author->origin, &entry->record, error);
    if (entry->kind == ENTRY_WRITE)
        return state_write(write_queue->state, &entry->write, error);
    return state_attach(write_queue->state, author->owner, &entry->attachment, error);
}

typedef VEC(Author *) Authors;

static void authors_add(Authors *authors, Author *author) {
    VEC_EACH (known, authors)
        if (*known == author)
            return;
    vec_push(authors, author);
}

static bool commit_book(WriteQueue *write_queue, Book book, const Authors *authors, Error *error) {
    Database *database = book == BOOK_STATE ? write_queue->state : write_queue->audit_log.database;
    VEC_EACH (each, authors) {
        const Author *author = *each;
        if (author->applied[book] != author->saved[book] &&
            !origin_save(database, author->origin, author->applied[book], error))
            return false;
    }
    if (book == BOOK_STATE ? !database_commit(database, error)
                           : !audit_log_commit(&write_queue->audit_log, false, error))
        return false;
    VEC_EACH (author, authors)
        (*author)->saved[book] = (*author)->applied[book];
    return true;
}

/* State goes first, so that no record on disk speaks of an attachment that is not. */
static bool commit_part(WriteQueue *write_queue, Error *error) {
    Authors authors = {0};
    size_t count = 0, bytes = 0, max = retention_batch_bytes(&write_queue->retention);
    bool done = true;
    for (const QueuedWrite *entry = STAILQ_FIRST(&write_queue->queue); done && entry && bytes < max;
         entry = STAILQ_NEXT(entry, place)) {
        if (entry->author)
            authors_add(&authors, entry->author);
        done = apply(write_queue, entry, error);
        bytes += entry->size;
        count++;
    }
    done = done && commit_book(write_queue, BOOK_STATE, &authors, error) &&
           commit_book(write_queue, BOOK_AUDIT_LOG, &authors, error);
    if (!done) {
        database_rollback(write_queue->state);
        audit_log_rollback(&write_queue->audit_log);
        VEC_EACH (author, &authors)
            memcpy((*author)->applied, (*author)->saved, sizeof((*author)->applied));
    }
    write_queue->retention.unmeasured += done ? bytes : 0;
    while (done && count-- > 0)
        dequeue(write_queue);
    vec_clear(&authors);
    return done;
}

void write_queue_prune(WriteQueue *write_queue) {
    Error error;
    if (retention_step(&write_queue->retention, &write_queue->audit_log, write_queue->state,
                       &error)) {
        health_clear(CHECK_RETENTION);
        return;
    }
    error_prefix(&error, "cannot prune the audit log");
    health_report_failure(CHECK_RETENTION, &error);
}

/* A long queue goes in parts, so that it keeps to the size limit, and moves on as soon as a full
 * disk has a little room. */
bool write_queue_commit(WriteQueue *write_queue, Error *error) {
    while (!STAILQ_EMPTY(&write_queue->queue)) {
        if (retention_due(&write_queue->retention) && write_queue->retention.unmeasured > 0)
            write_queue_prune(write_queue);
        if (!commit_part(write_queue, error))
            return false;
    }
    return true;
}
