#include "broker/daemon/call/end_record.h"

#include "broker/daemon/core/broker.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/json/splice.h"

#define HASH_DIGITS (sizeof((Digest){0}.hex) - 1)
#define LARGE_RESULT_BYTES (256 * KIB)
/* Time for an agent to read several MiB. */
#define DEFERRAL_MS 50

/* It owns what `record.message` points to, and `source` holds the result. */
typedef struct DeferredRecord {
    EndRecord record;
    Stream *source;
    Strings copies;
} DeferredRecord;

size_t end_record_add_hash(Buf *fields) {
    json_add_text(fields, "sha256",
                  "0000000000000000000000000000000000000000000000000000000000000000");
    return fields->len - HASH_DIGITS - 1;
}

static void write_now(const EndRecord *record) {
    Message_record message = record->message;
    memcpy(record->hash, digest_of(record->result).hex, HASH_DIGITS);
    if (store_record(broker.store, message))
        return;
    message.receipt = (Str){0};
    if (!store_record(broker.store, message))
        broker_record_gap(message.event, message.run);
}

static void write_deferred(void *context) {
    AUTO_FREE DeferredRecord *deferred = context;
    write_now(&deferred->record);
    stream_let_go(deferred->source);
    strings_clear(&deferred->copies);
}

static void hurry(void) {
    store_settle(broker.store);
}

static char *keep(DeferredRecord *deferred, Str bytes) {
    char *copy = str_dup(bytes);
    strings_add_owned(&deferred->copies, copy);
    return copy;
}

void end_record_write(const EndRecord *record, Stream *source) {
    if (record->result.len < LARGE_RESULT_BYTES || !source ||
        !stream_hold(source, record->result, hurry)) {
        write_now(record);
        return;
    }
    DeferredRecord *deferred = NEW(DeferredRecord);
    *deferred = (DeferredRecord){*record, source};
    Message_record *message = &deferred->record.message;
    char *fields = keep(deferred, message->fields);
    deferred->record.hash = fields + (record->hash - message->fields.data);
    message->fields.data = fields;
    message->receipt.data = keep(deferred, message->receipt);
    message->caller = keep(deferred, str(message->caller));
    message->run = keep(deferred, str(message->run));
    message->call_id = keep(deferred, str(message->call_id));
    message->time = clock_wall_ms();
    store_defer(broker.store, DEFERRAL_MS, write_deferred, deferred);
}
