/* The port on loopback that a browser is sent back to after a login. */
#pragma once

#include "protocol/base/text.h"

#define CALLBACK_MAX_CONNECTIONS 8

/* A browser's request that awaits its answer. */
typedef struct evhttp_request Visitor;

typedef struct Callback {
    char *url;
    struct event_base *base;
    struct evhttp *http; /* NULL if the address is not on this machine */
    struct bufferevent *connections[CALLBACK_MAX_CONNECTIONS];
    size_t accepted;
    VEC(Visitor *) waiting;
} Callback;

/* `url` is "" for any free port. Clear it, whatever this returns, and do not move it. */
bool callback_open(Callback *callback, const char *url, Error *error);
void callback_clear(Callback *callback);
DEFINE_SCOPED(Callback, callback_clear)

/* Waits for the next address that a browser asks for, or the next line on *typed, which becomes -1
 * at its end. *visitor is NULL for a line. Fails once `watched` is readable, or the time is up. */
char *callback_wait(Callback *callback, int *typed, int watched, uint64_t until_ms,
                    Visitor **visitor, Error *error);
/* Shows plain text, and closes. Accepts a NULL visitor. */
void callback_answer(Visitor *visitor, bool ok, const char *text);
