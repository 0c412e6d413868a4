/* The one remote server that this process stands for. */
#pragma once

#include "broker/connector/core/connector.h"
#include "broker/connector/core/url.h"
#include "broker/mcp/rpc.h"
#include "protocol/base/clock.h"

#define ACCEPT_BOTH "Accept: application/json, text/event-stream"
#define ACCEPT_EVENTS "Accept: text/event-stream"
#define CONTENT_JSON "Content-Type: application/json"

typedef struct RemoteServer {
    Link *supervisor;
    char *name;
    const char *url;
    Strings settings, headers;
    HttpClient *client;
    uint64_t connect_ms;
} RemoteServer;

extern RemoteServer server;

void server_init(const char *name, List settings, List environment, uint64_t connect_ms);
/* One of protocol/config/remote.h, or NULL. */
const char *server_setting(const char *name);
/* Tells the supervisor why, which is "" for an orderly end. */
_Noreturn void server_exit(const char *problem);

/* Says what went wrong with an unwanted answer, in the answer's own words if it has any. */
bool answer_describe(const HttpAnswer *answer, Error *error);
