/* Requests to a server, the same in both eras, and everything else that arrives from it. */
#pragma once

#include "broker/upstream/upstream.h"

typedef enum ReplyKind {
    REPLY_RESULT,  /* `value` is an object, and complete */
    REPLY_ERROR,   /* `value` is the JSON-RPC error */
    REPLY_INVALID, /* something came for this id, and `problem` says what was wrong with it */
    REPLY_LOST,    /* the server ended; `problem` says how */
} ReplyKind;

typedef struct Reply {
    ReplyKind kind;
    const Json *value;
    const char *problem;
    bool sent; /* false if no byte of the request had left */
} Reply;

typedef struct RequestHandler {
    /* Optional. Called once, from the loop. The request is gone by then. */
    void (*reply)(void *context, const Reply *reply);
    /* Optional. With it, the server is asked for progress. */
    void (*progress)(void *context, const Json *params);
    void *context;
} RequestHandler;

/* `params` and `meta` are members without their braces. The server must have a stream. */
Request *request_send(Upstream *upstream, const char *method, Str params, Str meta,
                      RequestHandler handler);
/* The two take a NULL *request, and leave one. This one drops the reply unseen. */
void request_forget(Request **request);
/* Tells the server. With a `call_id`, a reply that comes anyway is recorded against it. */
void request_cancel(Request **request, const char *reason, const char *run, const char *call_id);

/* Appends what went wrong with a reply that is no result, redacted. */
void reply_describe(const Reply *reply, Buf *out);

/* For upstream.c. */
void requests_take_line(Upstream *upstream, char *line, size_t len);
void requests_take_oversize(Upstream *upstream, const Sniff *sniff);
void requests_lose(Upstream *upstream, const char *problem, uint64_t written);
