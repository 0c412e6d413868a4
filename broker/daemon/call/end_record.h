/* A call's last record has the hash of its result. A large result's hash takes as long as all the
 * rest of the call, so its reply leaves first. The record keeps its time and its place in the log.
 */
#pragma once

#include "broker/mcp/stream.h"
#include "protocol/ipc/store.h"

typedef struct EndRecord {
    Message_record message;
    Str result;
    char *hash; /* its room in `message.fields` */
} EndRecord;

/* Adds the member, and returns the offset of the room in it. */
size_t end_record_add_hash(Buf *fields);
/* `source` is the stream whose present line may hold the result, or NULL. */
void end_record_write(const EndRecord *record, Stream *source);
