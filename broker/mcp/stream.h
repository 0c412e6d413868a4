/* Lines in and out over two descriptors, as MCP's stdio transport frames them. Never blocks. */
#pragma once

#include "broker/mcp/sniff.h"

typedef struct Stream Stream;

/* Each is called from the loop, and may free the stream. */
typedef struct StreamHandler {
    /* The bytes last until this returns, and may be changed. */
    void (*line)(void *context, char *at, size_t len);
    /* A line passed the limit and is being skipped. Called as soon as its id is known. */
    void (*oversize)(void *context, const Sniff *sniff);
    void (*ended)(void *context);
    /* Nothing more can be written. */
    void (*broken)(void *context);
    /* Optional: some output was written. */
    void (*wrote)(void *context);
    void *context;
} StreamHandler;

/* How long a line may be, on every stream of this process. */
void streams_limit(size_t line_bytes);
/* Owns both descriptors, which may be one socket. */
Stream *stream_new(int in, int out, StreamHandler handler);
void stream_free(Stream *stream);
void stream_pause(Stream *stream, bool paused);
/* Hands over what can be read right now. */
void stream_read_rest(Stream *stream);
/* Whether a long line is coming in at this moment, and at speed. */
bool stream_is_receiving(const Stream *stream);
/* From the `line` handler: keeps these bytes of its line in place until stream_let_go(). `hurry`
 * must call that, and is called when the stream needs the room. False if they lie elsewhere, or if
 * others are held. */
bool stream_hold(Stream *stream, Str bytes, void (*hurry)(void));
void stream_let_go(Stream *stream);

/* Where to append whole lines. They are written once the loop has served what is ready. */
Buf *stream_output(Stream *stream);
size_t stream_queued(const Stream *stream);
/* Whether the other end has closed what we write to. */
bool stream_reader_gone(const Stream *stream);
/* Bytes ever written. */
uint64_t stream_written(const Stream *stream);
