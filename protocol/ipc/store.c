#include "protocol/ipc/store.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/ipc/link.h"

#define BATCH_MS 20
#define BATCH_BYTES (64 * KIB)
/* Sent and not yet confirmed. With the largest frame on top, the link's own bound still holds. */
#define WINDOW_BYTES (48 * MIB)
#define KEPT_BUFFER_BYTES MIB

typedef TAILQ_HEAD(Waits, StoreWait) Waits;

struct StoreWait {
    Waits *list;
    TAILQ_ENTRY(StoreWait) place;
    uint64_t after; /* the last write before it */
    bool asked;     /* on the present link */
    Buf request;
    void *context;
    char *problem;
    StoreSynced *synced;
    StoreRead *read;
    uint64_t read_serial;
    VEC(StoreEntry) entries;
};

struct Store {
    Role self;
    Link *link;
    Timer *batch, *delivery, *deferral;
    void (*deferred)(void *context);
    void *deferred_context;
    Health health; /* as it was last given, if `heard` */
    bool heard;
    uint64_t waiting_since_ms; /* for the next confirmation */
    void (*changed)(void);
    StoreProgress *progress;
    void *progress_context;

    /* Writes are numbered from 1. `frames` and `sizes` hold those after `dropped`. */
    Buf frames;
    VEC(size_t) sizes;
    uint64_t dropped, confirmed, sent, last;
    size_t confirmed_bytes, sent_bytes; /* offsets in `frames` */

    uint64_t last_read;
    Waits syncs, reads, finished;
    bool delivering, freed;
};

static void wait_drop_entries(StoreWait *wait) {
    VEC_EACH (entry, &wait->entries) {
        free((char *)entry->workspace);
        free((char *)entry->key);
        free((char *)entry->value.data);
    }
    vec_clear(&wait->entries);
}

static void wait_move(StoreWait *wait, Waits *list) {
    if (wait->list)
        TAILQ_REMOVE(wait->list, wait, place);
    wait->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, wait, place);
}

static void wait_free(StoreWait *wait) {
    wait_move(wait, NULL);
    wait_drop_entries(wait);
    buf_clear(&wait->request);
    free(wait->problem);
    free(wait);
}

static void wait_finish(Store *store, StoreWait *wait, const char *problem) {
    if (problem) {
        wait->problem = xstrdup(problem);
        wait_drop_entries(wait);
    }
    wait_move(wait, &store->finished);
    timer_start(store->delivery, 0);
}

static void fail_syncs(Store *store, const char *problem) {
    TAILQ_EACH_SAFE (wait, &store->syncs, place)
        wait_finish(store, wait, problem);
}

static void on_delivery(void *context) {
    Store *store = context;
    store->delivering = true;
    for (StoreWait *wait; !store->freed && (wait = TAILQ_FIRST(&store->finished));) {
        TAILQ_REMOVE(&store->finished, wait, place);
        wait->list = NULL;
        if (wait->synced)
            wait->synced(wait->context, wait->problem);
        else
            wait->read(wait->context, wait->entries.data, wait->entries.count, wait->problem);
        wait_free(wait);
    }
    store->delivering = false;
    if (store->freed)
        store_free(store);
}

/* Requests follow the writes that came before them. The ones still to go are at the list's end. */
static void put_requests(const Store *store, Waits *waits, Buf *out) {
    StoreWait *first = NULL;
    for (StoreWait *wait = TAILQ_LAST(waits, Waits); wait && !wait->asked;
         wait = TAILQ_PREV(wait, Waits, place))
        first = wait;
    for (StoreWait *wait = first; wait && wait->after <= store->sent;
         wait = TAILQ_NEXT(wait, place)) {
        buf_put(out, buf_str(&wait->request));
        wait->asked = true;
    }
}

static void store_send(Store *store) {
    timer_stop(store->batch);
    if (!store->link)
        return;
    size_t from = store->sent_bytes, end = store->frames.len;
    while (store->sent < store->last && store->sent_bytes - store->confirmed_bytes < WINDOW_BYTES)
        store->sent_bytes += store->sizes.data[store->sent++ - store->dropped];

    /* Requests ride behind the writes for a moment, so that auditd is woken once for both. */
    bool caught_up = store->sent == store->last;
    if (!caught_up)
        link_send_frames(store->link, (Str){store->frames.data + from, store->sent_bytes - from});
    put_requests(store, &store->reads, &store->frames);
    put_requests(store, &store->syncs, &store->frames);
    from = caught_up ? from : end;
    if (store->frames.len > from)
        link_send_frames(store->link, (Str){store->frames.data + from, store->frames.len - from});
    buf_resize(&store->frames, end);
}

static void on_batch(void *store) {
    store_send(store);
}

static void drop_confirmed(Store *store) {
    if (store->confirmed == store->dropped || store->confirmed_bytes * 2 < store->frames.len)
        return;
    size_t count = store->confirmed - store->dropped;
    store->sizes.count -= count;
    memmove(store->sizes.data, store->sizes.data + count, store->sizes.count * sizeof(size_t));
    buf_consume(&store->frames, store->confirmed_bytes);
    store->dropped = store->confirmed;
    store->sent_bytes -= store->confirmed_bytes;
    store->confirmed_bytes = 0;
    if (store->frames.len == 0 && store->frames.cap > KEPT_BUFFER_BYTES)
        buf_clear(&store->frames);
}

static void announce(const Store *store) {
    if (store->changed)
        store->changed();
}

/* Asks auditd not to wait for its batch to fill. */
static void drain_more(Store *store) {
    store_send(store);
    if (store->confirmed < store->last)
        link_send(store->link, store_sync);
}

bool store_take_health(Store *store, const Message_store_health *message) {
    if (!health_read(&store->health, message))
        return false;
    store->heard = true;
    if (!store->health.recording)
        fail_syncs(store, health_words(&store->health).text);
    announce(store);
    return true;
}

static bool on_stored(Store *store, uint64_t serial) {
    if (serial > store->sent)
        return false;
    bool window_was_shut = store->sent_bytes - store->confirmed_bytes >= WINDOW_BYTES;
    bool advances = serial > store->confirmed;
    if (advances && store_trouble(store))
        announce(store);
    if (advances)
        store->waiting_since_ms = clock_ms();
    while (store->confirmed < serial)
        store->confirmed_bytes += store->sizes.data[store->confirmed++ - store->dropped];
    drop_confirmed(store);
    TAILQ_EACH_SAFE (wait, &store->syncs, place) {
        if (wait->after > store->confirmed)
            break;
        wait_finish(store, wait, NULL);
    }
    if (window_was_shut)
        store_send(store);
    if (advances && store->progress) {
        drain_more(store);
        store->progress(store->progress_context, store->confirmed == store->last);
    }
    return true;
}

/* auditd answers in order. NULL if the read was cancelled. */
static StoreWait *read_answered(const Store *store, uint64_t serial) {
    StoreWait *wait = TAILQ_FIRST(&store->reads);
    return wait && wait->read_serial == serial ? wait : NULL;
}

static bool on_message(void *context, Message *message) {
    Store *store = context;
    StoreWait *wait;
    switch (message->type) {
    case MESSAGE_stored:
        return on_stored(store, message->stored.serial);
    case MESSAGE_store_health:
        return store_take_health(store, &message->store_health);
    case MESSAGE_state_entry: {
        const Message_state_entry *entry = &message->state_entry;
        wait = read_answered(store, entry->serial);
        if (wait)
            vec_push(&wait->entries, (StoreEntry){xstrdup(entry->workspace),
                                                  xstrdup(entry->key),
                                                  {str_dup(entry->value), entry->value.len}});
        return true;
    }
    case MESSAGE_state_read_end: {
        const char *problem = message->state_read_end.problem;
        wait = read_answered(store, message->state_read_end.serial);
        if (wait)
            wait_finish(store, wait, *problem ? problem : NULL);
        return true;
    }
    default:
        return false;
    }
}

static void store_detach(Store *store) {
    link_free(steal(&store->link));
    store->heard &= !store->health.recording; /* bad news holds until an auditd has better */
    store->sent = store->confirmed;
    store->sent_bytes = store->confirmed_bytes;
    TAILQ_EACH_SAFE (wait, &store->syncs, place)
        wait->asked = false;
    TAILQ_EACH_SAFE (wait, &store->reads, place) {
        wait->asked = false;
        wait_drop_entries(wait);
    }
}

static void on_closed(void *context, const char *fault) {
    if (fault)
        log_line("%s", fault);
    store_detach(context);
    fail_syncs(context, "postern-auditd stopped before it confirmed the records");
}

void store_settle(Store *store) {
    if (!store->deferred)
        return;
    timer_stop(store->deferral);
    steal (&store->deferred)(store->deferred_context);
}

static void on_deferral(void *store) {
    store_settle(store);
}

void store_defer(Store *store, uint64_t ms, void (*write)(void *context), void *context) {
    store_settle(store);
    store->deferred = write;
    store->deferred_context = context;
    if (store->progress)
        store_settle(store);
    else
        timer_start(store->deferral, ms);
}

Store *store_new(Role self) {
    Store *store = NEW(Store);
    store->self = self;
    store->batch = timer_new(on_batch, store);
    store->delivery = timer_new(on_delivery, store);
    store->deferral = timer_new(on_deferral, store);
    TAILQ_INIT(&store->syncs);
    TAILQ_INIT(&store->reads);
    TAILQ_INIT(&store->finished);
    return store;
}

void store_free(Store *store) {
    if (!store)
        return;
    store->freed = true;
    if (store->delivering)
        return;
    store_settle(store);
    store_send(store);
    Waits *lists[] = {&store->syncs, &store->reads, &store->finished};
    for (size_t i = 0; i < COUNT(lists); i++)
        TAILQ_EACH_SAFE (wait, lists[i], place)
            wait_free(wait);
    store_detach(store);
    timer_free(store->batch);
    timer_free(store->delivery);
    timer_free(store->deferral);
    buf_clear(&store->frames);
    vec_clear(&store->sizes);
    free(store);
}

void store_attach(Store *store, int fd) {
    store_detach(store);
    store->link =
        link_new(fd, store->self, ROLE_AUDITD, &(LinkHandler){on_message, on_closed, store});
    store_send(store);
}

static bool store_queue(Store *store, const Message *message) {
    Error error;
    size_t before = store->frames.len;
    if (!message_encode(&store->frames, message, &error)) {
        log_line("%s", error.text);
        return false;
    }
    vec_push(&store->sizes, store->frames.len - before);
    if (store->last++ == store->confirmed)
        store->waiting_since_ms = clock_ms();
    if (store->frames.len - store->sent_bytes >= BATCH_BYTES)
        store_send(store);
    else if (before == store->sent_bytes)
        timer_start(store->batch, BATCH_MS);
    return true;
}

bool store_record(Store *store, Message_record record) {
    store_settle(store);
    record.serial = store->last + 1;
    record.time = record.time ?: clock_wall_ms();
    return store_queue(store, &(Message){.type = MESSAGE_record, .record = record});
}

bool store_attachment(Store *store, Message_attachment attachment) {
    store_settle(store);
    attachment.serial = store->last + 1;
    return attachment.bytes.len <= STORE_MAX_ATTACHMENT &&
           store_queue(store, &(Message){.type = MESSAGE_attachment, .attachment = attachment});
}

bool store_write(Store *store, Message_state_write write) {
    store_settle(store);
    write.serial = store->last + 1;
    return store_queue(store, &(Message){.type = MESSAGE_state_write, .state_write = write});
}

static void wait_begin(Store *store, StoreWait *wait, Waits *list, const Message *request) {
    Error error;
    wait->after = store->last;
    if (request && !message_encode(&wait->request, request, &error)) {
        wait_finish(store, wait, error.text);
        return;
    }
    wait_move(wait, list);
    store_send(store);
}

static StoreWait *await_disk(Store *store, const Message *request, StoreSynced *done,
                             void *context) {
    store_settle(store);
    StoreWait *wait = NEW(StoreWait);
    wait->synced = done;
    wait->context = context;
    if (store->confirmed == store->last)
        wait_finish(store, wait, NULL);
    else if (store->heard && !store->health.recording)
        wait_finish(store, wait, health_words(&store->health).text);
    else
        wait_begin(store, wait, &store->syncs, request);
    return wait;
}

StoreWait *store_sync(Store *store, StoreSynced *done, void *context) {
    return await_disk(store, &(Message){.type = MESSAGE_store_sync}, done, context);
}

StoreWait *store_await(Store *store, StoreSynced *done, void *context) {
    return await_disk(store, NULL, done, context);
}

StoreWait *store_read(Store *store, Space space, const char *key, bool prefix, StoreRead *done,
                      void *context) {
    return store_read_of(store, (Message_state_read){.space = space, .key = key, .prefix = prefix},
                         done, context);
}

StoreWait *store_read_of(Store *store, Message_state_read read, StoreRead *done, void *context) {
    store_settle(store);
    StoreWait *wait = NEW(StoreWait);
    wait->read = done;
    wait->context = context;
    wait->read_serial = read.serial = ++store->last_read;
    wait_begin(store, wait, &store->reads,
               &(Message){.type = MESSAGE_state_read, .state_read = read});
    return wait;
}

void store_cancel(StoreWait **wait) {
    StoreWait *cancelled = steal(wait);
    /* One that is on no list is in its own callback, and is freed after that. */
    if (cancelled && cancelled->list)
        wait_free(cancelled);
}

void store_drain(Store *store, StoreProgress *progress, void *context) {
    store_settle(store);
    store->progress = progress;
    store->progress_context = context;
    drain_more(store);
    progress(context, store->confirmed == store->last);
}

const Health *store_trouble(const Store *store) {
    if (store->heard && !store->health.recording)
        return &store->health;
    bool slow =
        store->confirmed < store->last && clock_ms() - store->waiting_since_ms >= STORE_SLOW_MS;
    return !store->heard || slow ? &health_unanswered : NULL;
}

void store_watch(Store *store, void (*changed)(void)) {
    store->changed = changed;
}

bool store_full(const Store *store) {
    return store->frames.len - store->confirmed_bytes > STORE_MAX_QUEUED;
}
