/* HTTP requests on the process's event loop. TLS is verified, and no redirect is followed. */
#pragma once

#include "protocol/runtime/text.h"

typedef struct HttpClient HttpClient;
typedef struct HttpRequest HttpRequest;

/* Loads TLS's settings and code, so it comes before confinement. */
bool http_setup(Error *error);

/* `environment` has proxy and CA variables, as NAME=VALUE. They hold for the whole process. */
HttpClient *http_client_new(List environment);
/* The files and folders that it will read CAs from, besides the system's. */
void http_client_ca_paths(const HttpClient *client, Strings *paths);

typedef struct HttpAnswer {
    long status;         /* 0 if no whole answer came */
    const char *problem; /* then, why */
    Str body;
} HttpAnswer;

typedef struct HttpPost {
    const char *url;
    List headers; /* as "Name: value" */
    Str body;
    uint64_t timeout_ms;
    size_t most_answer_bytes;
    /* Called once, from the loop. The request is freed when it returns. */
    void (*done)(void *context, const HttpAnswer *answer);
    void *context;
} HttpPost;

/* Keeps nothing that `post` points to. */
HttpRequest *http_post(HttpClient *client, const HttpPost *post, Error *error);
/* `done` is not called. */
void http_cancel(HttpRequest *request);
