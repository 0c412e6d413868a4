#include "auditd/store/ledger.h"

#include "auditd/health.h"
#include "auditd/store/recovery.h"

typedef enum EntryKind {
    ENTRY_RECORD,
    ENTRY_ATTACHMENT,
    ENTRY_WRITE,
    ENTRY_RECOVERY,
    ENTRY_HANDOVER,
    ENTRY_LOSS,
} EntryKind;

typedef struct Entry {
    STAILQ_ENTRY(Entry) place;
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
} Entry;

bool ledger_open(Ledger *ledger, Error *error) {
    *ledger = (Ledger){0};
    STAILQ_INIT(&ledger->queue);
    return audit_log_open(&ledger->audit_log, error) &&
           (ledger->state = state_open(ledger->audit_log.database, error));
}

bool ledger_meet(Ledger *ledger, Author *author, Error *error) {
    if (!origin_load(ledger->state, author->origin, &author->saved[BOOK_STATE], error) ||
        !origin_load(ledger->audit_log.database, author->origin, &author->saved[BOOK_AUDIT_LOG],
                     error))
        return false;
    memcpy(author->applied, author->saved, sizeof(author->applied));
    return true;
}

/* Copies what the texts and slices point at into one new entry, and points them at the copies.
 * As on a link, a NULL text becomes "". */
static Entry *entry_new(EntryKind kind, const char **const *texts, Str *const *slices) {
    size_t size = sizeof(Entry);
    for (size_t i = 0; texts[i]; i++)
        size += str(*texts[i]).len + 1;
    for (size_t i = 0; slices[i]; i++)
        size += slices[i]->len;
    Entry *entry = xrealloc(NULL, size, 1);
    *entry = (Entry){.kind = kind, .size = size};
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

static bool changes_state(const Entry *entry) {
    return entry->kind == ENTRY_WRITE || entry->kind == ENTRY_RECOVERY;
}

static void enqueue(Ledger *ledger, Entry *entry, Author *author, uint64_t serial) {
    entry->author = author;
    entry->serial = serial;
    if (author)
        author->queued++;
    ledger->queued_bytes += entry->size;
    ledger->queued_for_state += changes_state(entry);
    STAILQ_INSERT_TAIL(&ledger->queue, entry, place);
}

static void dequeue(Ledger *ledger) {
    AUTO_FREE Entry *entry = STAILQ_FIRST(&ledger->queue);
    STAILQ_REMOVE_HEAD(&ledger->queue, place);
    ledger->queued_bytes -= entry->size;
    ledger->queued_for_state -= changes_state(entry);
    if (entry->author) {
        entry->author->queued--;
        entry->author->committed = MAX(entry->author->committed, entry->serial);
    } else if (entry->kind == ENTRY_RECOVERY) {
        vec_clear(&entry->living);
    }
}

void ledger_close(Ledger *ledger) {
    while (!STAILQ_EMPTY(&ledger->queue))
        dequeue(ledger);
    state_close(steal(&ledger->state), ledger->audit_log.database);
    audit_log_close(&ledger->audit_log);
}

bool ledger_add_record(Ledger *ledger, Author *author, const Message_record *record, Error *error) {
    Message_record copy = *record;
    AUTO_FREE Entry *entry = entry_new(ENTRY_RECORD,
                                       TEXTS_AT(&copy.event, &copy.user, &copy.workspace, &copy.run,
                                                &copy.call_id, &copy.caller, &copy.intent),
                                       SLICES_AT(&copy.fields, &copy.receipt));
    entry->record.message = copy;
    if (!record_index(&entry->record, error))
        return false;
    enqueue(ledger, steal(&entry), author, copy.serial);
    return true;
}

void ledger_add_attachment(Ledger *ledger, Author *author, const Message_attachment *attachment) {
    Message_attachment copy = *attachment;
    Entry *entry = entry_new(ENTRY_ATTACHMENT,
                             TEXTS_AT(&copy.run, &copy.call_id, &copy.name, &copy.media_type),
                             SLICES_AT(&copy.bytes));
    entry->attachment = copy;
    enqueue(ledger, entry, author, copy.serial);
}

void ledger_add_write(Ledger *ledger, Author *author, const Message_state_write *write) {
    Message_state_write copy = *write;
    Entry *entry = entry_new(ENTRY_WRITE, TEXTS_AT(&copy.user, &copy.workspace, &copy.key),
                             SLICES_AT(&copy.value));
    entry->write = copy;
    enqueue(ledger, entry, author, copy.serial);
}

void ledger_add_recovery(Ledger *ledger, Origins living) {
    Entry *entry = entry_new(ENTRY_RECOVERY, TEXTS_AT(NULL), SLICES_AT(NULL));
    vec_push(&living, GAP_MARK_ORIGIN);
    entry->living = living;
    enqueue(ledger, entry, NULL, 0);
}

void ledger_add_handover(Ledger *ledger, Handover handover) {
    Entry *entry = entry_new(ENTRY_HANDOVER, TEXTS_AT(NULL), SLICES_AT(NULL));
    entry->handover = handover;
    enqueue(ledger, entry, NULL, 0);
}

void ledger_add_loss(Ledger *ledger, const char *loss) {
    Entry *entry = entry_new(ENTRY_LOSS, TEXTS_AT(&loss), SLICES_AT(NULL));
    entry->loss = loss;
    enqueue(ledger, entry, NULL, 0);
}

bool ledger_holds_back(const Ledger *ledger, const Author *author, const Message_state_read *read) {
    for (const Entry *entry = STAILQ_FIRST(&ledger->queue); entry;
         entry = STAILQ_NEXT(entry, place))
        if (entry->kind == ENTRY_WRITE && entry->author == author &&
            entry->write.space == read->space &&
            (read->prefix ? starts_with : streq)(entry->write.key, read->key))
            return true;
    return false;
}

static bool apply(Ledger *ledger, const Entry *entry, Error *error) {
    Author *author = entry->author;
    if (entry->kind == ENTRY_HANDOVER)
        return gap_hand_over(&ledger->audit_log, entry->handover, error);
    if (entry->kind == ENTRY_LOSS)
        return gap_record_loss(&ledger->audit_log, entry->loss, error);
    if (!author)
        return recover_calls(&ledger->audit_log, ledger->state, &entry->living, error);
    uint64_t *applied = &author->applied[entry->kind == ENTRY_RECORD ? BOOK_AUDIT_LOG : BOOK_STATE];
    if (entry->serial <= *applied)
        return true;
    *applied = entry->serial;
    if (entry->kind == ENTRY_RECORD)
        return audit_log_append(&ledger->audit_log, author->origin, &entry->record, error);
    if (entry->kind == ENTRY_WRITE)
        return state_write(ledger->state, &entry->write, error);
    return state_attach(ledger->state, author->owner, &entry->attachment, error);
}

typedef VEC(Author *) Authors;

static void authors_add(Authors *authors, Author *author) {
    VEC_EACH (known, authors)
        if (*known == author)
            return;
    vec_push(authors, author);
}

static bool commit_book(Ledger *ledger, Book book, const Authors *authors, Error *error) {
    Database *database = book == BOOK_STATE ? ledger->state : ledger->audit_log.database;
    VEC_EACH (each, authors) {
        const Author *author = *each;
        if (author->applied[book] != author->saved[book] &&
            !origin_save(database, author->origin, author->applied[book], error))
            return false;
    }
    if (book == BOOK_STATE ? !database_commit(database, error)
                           : !audit_log_commit(&ledger->audit_log, false, error))
        return false;
    VEC_EACH (author, authors)
        (*author)->saved[book] = (*author)->applied[book];
    return true;
}

/* State goes first, so that no record on disk speaks of an attachment that is not. */
static bool commit_part(Ledger *ledger, Error *error) {
    Authors authors = {0};
    size_t count = 0, bytes = 0, max = retention_batch_bytes(&ledger->retention);
    bool done = true;
    for (const Entry *entry = STAILQ_FIRST(&ledger->queue); done && entry && bytes < max;
         entry = STAILQ_NEXT(entry, place)) {
        if (entry->author)
            authors_add(&authors, entry->author);
        done = apply(ledger, entry, error);
        bytes += entry->size;
        count++;
    }
    done = done && commit_book(ledger, BOOK_STATE, &authors, error) &&
           commit_book(ledger, BOOK_AUDIT_LOG, &authors, error);
    if (!done) {
        database_rollback(ledger->state);
        audit_log_rollback(&ledger->audit_log);
        VEC_EACH (author, &authors)
            memcpy((*author)->applied, (*author)->saved, sizeof((*author)->applied));
    }
    ledger->retention.unmeasured += done ? bytes : 0;
    while (done && count-- > 0)
        dequeue(ledger);
    vec_clear(&authors);
    return done;
}

void ledger_prune(Ledger *ledger) {
    Error error;
    if (retention_step(&ledger->retention, &ledger->audit_log, ledger->state, &error)) {
        health_clear(CHECK_RETENTION);
        return;
    }
    error_prefix(&error, "cannot prune the audit log");
    health_report_failure(CHECK_RETENTION, &error);
}

/* A long queue goes in parts, so that it keeps to the size limit, and moves on as soon as a full
 * disk has a little room. */
bool ledger_commit(Ledger *ledger, Error *error) {
    while (!STAILQ_EMPTY(&ledger->queue)) {
        if (retention_due(&ledger->retention) && ledger->retention.unmeasured > 0)
            ledger_prune(ledger);
        if (!commit_part(ledger, error))
            return false;
    }
    return true;
}
