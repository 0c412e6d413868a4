/* How a connector tells the broker that a request has no reply from its server. */
#pragma once

#include "broker/mcp/rpc.h"

/* A top-level member of a JSON-RPC error: {"kind": FailureKind, "sent": bool, "retryAfter": s}. */
#define FAILURE_KEY "postern/failure"

typedef enum FailureKind {
    FAILURE_LOST,    /* if it was sent, its outcome is unknown */
    FAILURE_SLOW,    /* no connection within timeouts.connect */
    FAILURE_RENEWED, /* its session had ended, and there is a new one */
    FAILURE_LOGIN,   /* the server wants other credentials */
    FAILURE_REFUSED, /* the server found fault with the request */
    FAILURE_BROKEN,  /* the server failed, or its answer cannot be used */
} FailureKind;

/* A whole line. `failure` is the JSON of that member. */
void rpc_put_failure(Buf *out, Str id, const char *problem, Str failure);
