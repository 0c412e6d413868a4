/* HTTP requests on the process's event loop. TLS is verified, and no redirect leaves its origin. */
#pragma once

#include "protocol/base/text.h"

#include <curl/curl.h>

typedef struct HttpClient HttpClient;
typedef struct HttpRequest HttpRequest;

/* Loads TLS's settings and code, so it comes before confinement. */
bool http_setup(Error *error);

/* `environment` has proxy and CA variables, as NAME=VALUE. They hold for the whole process. */
HttpClient *http_client_new(List environment);
/* The files and folders that it will read CAs from, besides the system's. */
void http_client_ca_paths(const HttpClient *client, Strings *paths);

/* What a server's config adds. Each text may be NULL, and must outlast the client. */
typedef struct HttpPeer {
    const char *url;
    const char *proxy;           /* "" for none */
    const char *ca, *cert, *key; /* PEM. The certificate is shown to the URL's origin alone */
    uint64_t connect_ms;
    const char *ca_files; /* where `ca` was read from, if it is to follow them; a path a line */
} HttpPeer;
void http_client_set_peer(HttpClient *client, HttpPeer peer);
/* Gives another transfer the client's CAs and least TLS version. 0 is success. */
unsigned http_set_trust(const HttpClient *client, CURL *easy);

typedef struct HttpAnswer {
    long status;         /* 0 if no whole answer came */
    const char *problem; /* then, why */
    bool sent;           /* false if no byte of the request has left */
    bool connect_timed_out, too_long;
    const char *session, *challenge; /* Mcp-Session-Id and WWW-Authenticate, or "" */
    uint64_t retry_after;            /* in seconds */
    Str body;
} HttpAnswer;

typedef struct HttpAsk {
    const char *method, *url;
    List headers; /* as "Name: value" */
    Str body;
    uint64_t timeout_ms; /* 0 is none */
    size_t max_answer_bytes;
    /* Called once, from the loop. The request is freed when it returns. */
    void (*done)(void *context, const HttpAnswer *answer);
    void *context;
    /* Optional. Takes an event stream part by part, from its head on. It may cancel the request. */
    void (*stream)(void *context, const HttpAnswer *part);
    /* libcurl sends a request again if a kept connection dies without an answer. Not this one. */
    bool once;
    bool follow; /* redirects that keep the method and the origin */
} HttpAsk;

/* Keeps nothing that `ask` points to. */
HttpRequest *http_send(HttpClient *client, const HttpAsk *ask, Error *error);
/* `done` is not called. Accepts NULL. */
void http_cancel(HttpRequest *request);
