/* The head of an HTTP request from a sandbox. Pure functions: they keep no state and do no I/O. */
#pragma once

#include "protocol/config/hosts.h"

#define MAX_HEAD_BYTES (64 * KIB)
#define BODY_UNTIL_CLOSE UINT64_MAX

typedef enum RequestForm {
    REQUEST_INCOMPLETE,
    REQUEST_BAD,
    REQUEST_CONNECT,  /* CONNECT HOST:PORT */
    REQUEST_ABSOLUTE, /* GET http://HOST/PATH */
    REQUEST_PATH,     /* GET /PATH */
} RequestForm;

/* It points into the bytes that it was read from. */
typedef struct ProxyRequest {
    Str method, version;
    Url url;     /* CONNECT fills only `host`, and a path only `rest` */
    Str headers; /* whole lines */
    size_t head_bytes;
    uint64_t body_bytes;
    bool upgrade;
} ProxyRequest;

/* `error` is set for REQUEST_BAD. */
RequestForm request_parse(ProxyRequest *request, Str bytes, Error *error);

typedef struct Rewrite {
    Str target, host;
    List headers; /* as "Name: value", in place of any with those names */
} Rewrite;

/* Appends the head as it is sent on, asking for a connection that serves this request alone. */
void request_put(Buf *out, const ProxyRequest *request, const Rewrite *rewrite);

/* Whether a path and query lie at or below `prefix`, however a server decodes them. */
bool path_is_below(Str rest, Str prefix);
