/*
 * Only auditd opens the databases. A Store is another process's way to them, over a link. It
 * carries records and attachments for the audit log, and saved state: values under a key, in the
 * spaces listed below.
 *
 * Writes. A write never waits, and fails only if it is too large. It gets the next serial number
 * and joins a queue, which is sent in batches:
 *
 *     queued --> sent --> confirmed (auditd's `stored` says that it is on disk)
 *
 * The Store keeps each write until it is confirmed. If auditd dies, the supervisor starts another
 * and hands out a new link, on which store_attach() sends the unconfirmed writes again. auditd
 * remembers each sender's last serial, and so stores every write once, and in order. What is still
 * queued when this process dies is lost.
 *
 * Waits. Whoever must not act before its record is on disk calls store_sync(). That and
 * store_read() return a StoreWait. Its owner cancels it before freeing the callback's context.
 * Callbacks run from the loop, never from the call that asked. A read sees every write that this
 * process made before it. No wait has a time limit, so its owner needs a timer.
 *
 * Trouble. The Store drops nothing and refuses no work by itself. Before new work, its owner asks
 * store_trouble() whether a record would reach the disk, and store_full() whether the queue has
 * room. That is how Postern makes no call that it cannot record.
 */
#pragma once

#include "protocol/ipc/health.h"

#define STORE_MAX_QUEUED (64 * MIB)
#define STORE_MAX_ATTACHMENT (32 * MIB)
#define STORE_SLOW_MS 10000

/* State is keyed by user, workspace, space and key. auditd decides who may write each space. */
typedef enum Space {
    SPACE_RUN,          /* broker: a run's journal */
    SPACE_CATALOG,      /* broker: tool definitions, by their hash */
    SPACE_PIN,          /* broker, person: a server's accepted catalog, by its name */
    SPACE_HELD,         /* broker, person: its latest catalog, where that differs */
    SPACE_INSTRUCTIONS, /* broker: its accepted instructions */
    SPACE_ERA,          /* broker: servers that do not survive a probe, by identity */
    SPACE_IDEMPOTENCY,  /* broker: the outcome under an idempotency key */
    SPACE_DOUBT,        /* broker, auditd: writes of unknown outcome, by call_hash */
    SPACE_GRANT,        /* the supervisor writes, a person removes: saved approvals, by id */
    SPACE_KEY,          /* supervisor: API keys' hashes, by id */
    SPACE_CURSOR,       /* auditd alone: how far each collector has got, by its name */
    SPACE_CLOCK,        /* auditd alone: the clock by which things age, and the log's milestones */
    SPACE_RETENTION,    /* auditd alone: the limits that each config gave the log */
    SPACE_WROTE,        /* broker: read-only tools that changed a file, by server and name */
} Space;

typedef struct Store Store;
typedef struct StoreWait StoreWait;

typedef struct StoreEntry {
    const char *workspace, *key;
    Str value;
} StoreEntry;

/* `problem` is NULL on success. The StoreWait is gone once either has been called. */
typedef void StoreSynced(void *context, const char *problem);
typedef void StoreRead(void *context, const StoreEntry *entries, size_t count, const char *problem);

Store *store_new(Role self);
/* May be called from a callback. Waits that are left are forgotten. */
void store_free(Store *store);
/* Takes a new link to auditd, and sends again what the last one left unconfirmed. */
void store_attach(Store *store, int fd);

/* `fields` is a JSON object: the record without the six common fields, `call_id` and `user`.
 * `serial` is filled in here, and so is a `time` of 0. False if it is over the message's cap. */
bool store_record(Store *store, Message_record record);
/* False if it is over STORE_MAX_ATTACHMENT. */
bool store_attachment(Store *store, Message_attachment attachment);
/* A `keep_ms` of 0 is for ever. Any other is cut to 35 days. */
bool store_write(Store *store, Message_state_write write);

/* For writes that are slow to prepare. `write` is called once, within `ms`, and before anything
 * else is written, read or awaited. So they keep their place, and every wait includes them. */
void store_defer(Store *store, uint64_t ms, void (*write)(void *context), void *context);
/* Calls it now, if it is still to be called. */
void store_settle(Store *store);

/* Calls back once all that was queued is on disk, or as soon as auditd is not recording or its
 * link closes. With no link it waits for the next one, so the caller needs a timer. */
StoreWait *store_sync(Store *store, StoreSynced *done, void *context);
/* The same, but asks for no commit: what is queued leaves now, and rides on auditd's next one. */
StoreWait *store_await(Store *store, StoreSynced *done, void *context);
/* The entry with this key, or all whose keys start with it. A person's command reads every
 * workspace of its user. It waits through a restart of auditd. */
StoreWait *store_read(Store *store, Space space, const char *key, bool prefix, StoreRead *done,
                      void *context);
/* The same, for the supervisor, which may name a user and a workspace. */
StoreWait *store_read_of(Store *store, Message_state_read read, StoreRead *done, void *context);
/* Forgets the callback, and sets *wait to NULL. Accepts a NULL *wait. */
void store_cancel(StoreWait **wait);

/* For a process's last act. It outwaits every trouble and restart of auditd. `progress` runs at
 * once, whenever more is confirmed, and with `drained` if that was all. */
typedef void StoreProgress(void *context, bool drained);
void store_drain(Store *store, StoreProgress *progress, void *context);

/* NULL if a record made now can be expected to reach the disk. HEALTH_SLOW is this process's own
 * finding: auditd has not spoken on this link yet, or has confirmed nothing for STORE_SLOW_MS. */
const Health *store_trouble(const Store *store);
/* For the supervisor's word on an auditd that cannot start. False if it is malformed. */
bool store_take_health(Store *store, const Message_store_health *message);
/* `changed` runs from the loop when store_trouble() may have a new answer from auditd. */
void store_watch(Store *store, void (*changed)(void));

/* Past STORE_MAX_QUEUED. Nothing is dropped: the owner must start no new work. */
bool store_full(const Store *store);
