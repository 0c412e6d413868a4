/* The messages in a file, as a collector or a database has saved them. */
#pragma once

#include "protocol/json/json.h"

typedef struct SavedVisitor {
    /* `message` is an object, and its bytes are the ones that Postern sent. */
    bool (*message)(void *context, const Json *message, Error *error);
    /* `why` follows "it". With `is_end`, the line may only be still on its way. */
    void (*damaged)(void *context, const char *why, bool is_end);
    void *context;
    int64_t *line; /* counts on, from 1 for the first line of all */
} SavedVisitor;

/*
 * Reads `fd` to its end. A line has one message, which may follow a syslog header or be a field of
 * CSV, or else the several of an OTLP request. psql's heading and count of rows are passed over.
 * Fails if `message` does, or if the whole file is of another kind.
 */
bool saved_each_message(int fd, const SavedVisitor *visitor, Error *error);
