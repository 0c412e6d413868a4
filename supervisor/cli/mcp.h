/* An MCP client of the broker, so that a person's calls go the same way as an agent's. */
#pragma once

#include "protocol/json/json.h"
#include "supervisor/cli/options.h"

#include <poll.h>

typedef struct Mcp Mcp;

/* A new session, past its handshake, for the verb, workspace, run, config and state folder in
 * `options`. For another workspace, pass a changed copy. */
Mcp *mcp_open(const Options *options, Error *error);
/* Returns once the broker has ended the session. */
void mcp_close(Mcp *mcp);
DEFINE_AUTO(Mcp, mcp_close)

/* Each waits for the request's `result`, which lasts until the next request. A JSON-RPC error is a
 * failure. `arguments` is a JSON object on one line. */
const Json *mcp_list(Mcp *mcp, Error *error);
const Json *mcp_call(Mcp *mcp, const char *tool, Str arguments, Error *error);
/* `meta` is more members for the request's `_meta`. */
const Json *mcp_call_with(Mcp *mcp, const char *tool, Str arguments, Str meta, Error *error);
/* {decision, decided_by, rule, reason, steps, review?}. Only for the verbs `explain` and `review`;
 * the second asks the model. */
const Json *mcp_explain(Mcp *mcp, const char *tool, Str arguments, Error *error);
/* For a caller that has more to do meanwhile. The first returns the request's id, which is also its
 * progress token, or 0. */
uint64_t mcp_begin_call(Mcp *mcp, const char *tool, Str arguments, Str meta, Error *error);
bool mcp_notify(Mcp *mcp, const char *method, Str params, Error *error);
/* The next message, which lasts until the one after it. Fails with ERROR_INTERRUPTED if one of the
 * `others` is ready first. Their `revents` are set either way. */
const Json *mcp_receive(Mcp *mcp, struct pollfd *others, size_t count, Error *error);
/* Of a response. */
const Json *mcp_result(const Json *message, Error *error);
/* Above all, this tells a person that a call waits for an approval. */
void mcp_show_progress(Mcp *mcp, const Json *params);

/* Only for the verb `hook`, under `postern run`. */
bool mcp_begin_turn(Mcp *mcp, const Json *prompt, Error *error);
