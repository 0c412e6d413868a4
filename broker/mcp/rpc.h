/* JSON-RPC as MCP uses it, and the protocol's versions. */
#pragma once

#include "broker/mcp/sniff.h"
#include "protocol/json/splice.h"

/* The stateless era has no handshake: each request carries its version in `_meta`. */
#define MCP_STATELESS "2026-07-28"
#define MCP_NEWEST_LEGACY "2025-11-25"
#define MCP_LEGACY_VERSIONS MCP_NEWEST_LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"
#define MCP_META "io.modelcontextprotocol/"
#define MCP_TASKS MCP_META "tasks"
#define MCP_APPS MCP_META "ui"
#define MCP_RELATED_TASK MCP_META "related-task"
#define MCP_UNCACHED "\"ttlMs\":0,\"cacheScope\":\"private\""
#define MCP_SELF "{\"name\":\"postern\",\"version\":\"" POSTERN_VERSION "\"}"
/* A connector or shared proxy adds this to a server's message: the id of the request behind it. */
#define RPC_RELATED "postern/related"
/* They add this too: how many secrets the connector masked in it. */
#define RPC_MASKED "postern/masked"
/* A shared proxy's notice that the server works on the related request as a task, with its state.
 */
#define RPC_TASK_NOTICE "postern/task"
/* In the `_meta` of a shared proxy's handshake: the Era that is wished for, and in the result the
 * one that its server is spoken to in, unless no other can be had. */
#define RPC_ERA "postern/era"
/* In `_meta`, tells a shared proxy which calls belong together. */
#define RPC_RUN "postern/run"

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_RESOURCE_NOT_FOUND = -32002, /* in the legacy era */
    RPC_NEEDS_VISIT = -32042,        /* in 2025-11-25: an error that holds elicitations */
    RPC_HEADER_MISMATCH = -32020,
    RPC_MISSING_CAPABILITY = -32021,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* A request has `method` and `id`, a notification `method` alone, a reply `result` or `error`. */
typedef struct Rpc {
    const Json *id, *method, *params, *result, *error, *root;
} Rpc;

typedef struct RpcFault {
    int code;
    Error why;
    Sniff sniff;
} RpcFault;

/* The nodes lie in `doc`, and point into the line. */
bool rpc_parse(Rpc *rpc, JsonDoc *doc, char *line, size_t len, RpcFault *fault);
/*
 * The same for a server, which may bend the rules where only one meaning is possible: null for an
 * absent member, no "jsonrpc", and more on the line after the message. Returns how many bytes the
 * message takes, or 0.
 */
size_t rpc_parse_from_server(Rpc *rpc, JsonDoc *doc, char *line, size_t len, RpcFault *fault);
/* How much of this, before a message, means nothing: space, byte order marks, NULs, and a
 * terminal's control sequences. */
size_t rpc_padding(Str text);
/* The whole number that an id stands for, however a server spells it: 7, 7.0 or "7". Postern's ids
 * start at 1, and any other id gives 0. */
uint64_t rpc_id_number(Str id);
bool rpc_is(const Rpc *rpc, const char *method);
/* The tool, prompt, resource or task that a request is for, which Mcp-Name repeats. May be NULL. */
const Json *rpc_subject(const Rpc *rpc);
/* What a peer's capabilities say of an extension, or NULL if it lacks it. */
const Json *mcp_extension(const Json *capabilities, const char *name);
/* The same version as a constant, or NULL if it is none of the legacy era. */
const char *mcp_legacy_version(const Json *version);

/* Every line starts with this, up to its `id`. The HTTP endpoint relies on that. */
void rpc_open(Buf *out, Str id);
/* Each opens a line up to the brace of its `params` or `result`. Add members, then rpc_close().
 * An `id` is JSON; a request without one is a notification. */
void rpc_open_request(Buf *out, Str id, const char *method);
void rpc_open_result(Buf *out, Str id);
void rpc_close(Buf *out);
/* Closes a line whose members are all closed. */
void rpc_close_noting_masked(Buf *out, size_t masked);

/* The rest write a whole line. In an error, an empty `id` is null; `data` is JSON, or empty. */
void rpc_put_error(Buf *out, Str id, int code, const char *message, Str data);
void rpc_put_unknown_method(Buf *out, Str id);
/* `requested` is JSON. */
void rpc_put_unknown_version(Buf *out, Str id, Str requested);
/* One with no params. */
void rpc_put_notification(Buf *out, const char *method);
/* Withdraws a request whose id is this string. */
void rpc_put_cancel(Buf *out, const char *id);
