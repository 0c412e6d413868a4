/*
 * Passing a server's questions to the agent whose call caused them.
 *
 * An agent of the legacy era gets a request. A stateless one gets an `input_required` result; the
 * call is then parked, still one call with one record, until the agent's repeat brings its
 * requestState. If the call is a task, the stateless agent finds the questions in its state.
 */
#include "broker/daemon/call/call.h"
#include "broker/daemon/call/outbound.h"
#include "broker/daemon/call/task.h"

#include <assert.h>

#define RECORDED_STRING_BYTES (4 * KIB)
#define RECORDED_BYTES (32 * KIB)
#define ELICIT "elicitation/create"
#define SAMPLE "sampling/createMessage"

const Json *relay_agent_abilities(const Call *call) {
    if (session_is_inner(call->session)) /* or a script could answer for the person */
        return NULL;
    return call->stateless ? json_get(call->meta, MCP_META "clientCapabilities")
                           : call->session->capabilities;
}

void relay_add_abilities(const Call *call, Buf *out) {
    const ServerConfig *server = config_server(broker.config, call->run_server->name);
    const Json *agent = relay_agent_abilities(call);
    if (!server->agent_roots || json_get(agent, "roots"))
        json_add_raw(out, "roots", str("{}"));
    json_add_raw(out, "elicitation", json_raw(json_get(agent, "elicitation")));
    if (server->sampling)
        json_add_raw(out, "sampling", json_raw(json_get(agent, "sampling")));
    /* A legacy agent cannot be told that it lacks Tasks, so Postern follows them in its place. */
    const Json *apps = mcp_extension(agent, MCP_APPS);
    const bool tasks = call->upstream->can.tasks && !call->method &&
                       (!call->stateless || mcp_extension(agent, MCP_TASKS));
    if (!apps && !tasks)
        return;
    json_open(out, "extensions", '{');
    json_add_raw(out, MCP_APPS, json_raw(apps));
    json_add_raw(out, MCP_TASKS, str(tasks ? "{}" : NULL));
    buf_putc(out, '}');
}

static const char *why_impossible(const Call *call, const ServerRequest *server_request) {
    const ServerConfig *server = config_server(broker.config, call->run_server->name);
    const Json *agent = relay_agent_abilities(call);
    if (!server || starts_with(server_request->key, "\"postern"))
        return "Postern does not pass this on";
    if (json_string_is(server_request->method, "roots/list"))
        return json_get(agent, "roots") ? NULL : "the agent's client has no roots";
    if (json_string_is(server_request->method, SAMPLE) && !server->sampling)
        return "sampling is off until this server has \"sampling\": true in Postern's config";
    if (json_string_is(server_request->method, SAMPLE))
        return json_get(agent, "sampling") ? NULL : "the agent's client does not offer sampling";
    if (!json_string_is(server_request->method, ELICIT))
        return "Method not found";
    bool by_url = json_string_is(json_get(server_request->params, "mode"), "url");
    return (by_url ? json_get(json_get(agent, "elicitation"), "url") != NULL
                   : elicit_is_offered(agent))
               ? NULL
               : "the agent's client does not offer this kind of elicitation";
}

/* An answer may hold what the user typed for the server alone, so only its size and hash stay. */
static void record(Call *call, Relayed *relayed, const char *status, const Json *answer) {
    Buf *fields = &relayed->fields;
    json_open(fields, "result", '{');
    json_add_text(fields, "status", status);
    const Json *action = json_get(answer, "action");
    LIST_EACH (word, LIST("accept", "decline", "cancel"))
        json_add_text(fields, "action", json_string_is(action, word) ? word : NULL);
    if (answer) {
        json_add_number(fields, "bytes", answer->len);
        json_add_text(fields, "sha256", digest_of(json_raw(answer)).hex);
    }
    buf_puts(fields, "}}");
    broker_record("server.request", run_origin(call->session->run), call->call_id.text, fields);
}

static void conclude(Call *call, Relayed *relayed, const char *status, const Json *answer) {
    record(call, relayed, status, answer);
    buf_clear(&relayed->fields);
    free(relayed->key);
    vec_remove(&call->relay.open, (size_t)(relayed - call->relay.open.data));
}

void relay_add_labelled_message(const char *server, const Json *message, Buf *out) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) text = {0};
    Str rest = json_string(message, &scratch);
    buf_printf(&text, "The server \"%s\" asks this. Your answer goes to that server:", server);
    while (rest.len) {
        const char *end = memchr(rest.data, '\n', rest.len);
        size_t len = end ? (size_t)(end - rest.data) : rest.len;
        buf_puts(&text, "\n> ");
        buf_put_visible(&text, (Str){rest.data, len});
        rest = (Str){rest.data + len + !!end, rest.len - len - !!end};
    }
    json_add_string(out, "message", buf_str(&text));
}

static void add_params(const Call *call, const ServerRequest *server_request,
                       const Relayed *relayed, Buf *out) {
    const char *server = call->run_server->name;
    if (json_string_is(server_request->method, ELICIT)) {
        relay_add_labelled_message(server, json_get(server_request->params, "message"), out);
        json_add_members(out, server_request->params, LIST("_meta", "message", "task"));
        if (!call->stateless && json_get(server_request->params, "url") &&
            !json_get(server_request->params, "elicitationId"))
            json_add_text(out, "elicitationId", relayed->ticket);
    } else if (json_string_is(server_request->method, SAMPLE)) {
        SCOPED(Buf) scratch = {0};
        SCOPED(Buf) prompt = {0};
        buf_printf(&prompt, "This request comes from the MCP server \"%s\".\n", server);
        buf_put(&prompt, json_string(json_get(server_request->params, "systemPrompt"), &scratch));
        json_add_string(out, "systemPrompt", buf_str(&prompt));
        /* To the client all servers are one, so no context can be this server's alone. */
        json_add_members(out, server_request->params,
                         LIST("_meta", "systemPrompt", "includeContext", "task"));
    }
    json_open(out, "_meta", '{');
    json_add_text(out, "postern/server", server);
    task_add_relation(call, out);
    buf_putc(out, '}');
}

static void send_request(Call *call, const ServerRequest *server_request, const Relayed *relayed) {
    AUTO_FREE char *id = xprintf("\"%s\"", relayed->ticket);
    AUTO_FREE char *method = json_cstring(server_request->method);
    Buf *out = session_output(call->session, call->channel);
    rpc_open_request(out, str(id), method);
    add_params(call, server_request, relayed, out);
    outbound_close(call->session, call, method, out);
}

void relay_send_waiting(Call *call) {
    /* Over HTTP a task has a stream only once the agent waits for its result. */
    if (call->stateless || (call->task && !call->session->stream && call->channel == MAIN_CHANNEL))
        return;
    VEC_EACH (relayed, &call->relay.open) {
        if (!relayed->sent)
            send_request(call, server_request_find(call->request, relayed->key), relayed);
        relayed->sent = true;
    }
}

void relay_add_input_requests(const Call *call, Buf *out) {
    json_open(out, "inputRequests", '{');
    VEC_EACH (relayed, &call->relay.open) {
        const ServerRequest *server_request = server_request_find(call->request, relayed->key);
        json_add_spliced(out, str(relayed->key));
        buf_puts(out, ":{");
        json_add_raw(out, "method", json_raw(server_request->method));
        json_open(out, "params", '{');
        add_params(call, server_request, relayed, out);
        buf_puts(out, "}}");
    }
    buf_putc(out, '}');
}

static void park(Call *call) {
    Buf *out = session_output(call->session, call->channel);
    assert(call->relay.phase == RELAY_ASKED);
    call->relay.phase = RELAY_PARKED;
    random_hex(call->relay.state, sizeof(call->relay.state));
    rpc_open_result(out, json_raw(call->id));
    json_add_text(out, "resultType", "input_required");
    relay_add_input_requests(call, out);
    json_add_text(out, "requestState", call->relay.state);
    outbound_close(call->session, call, NULL, out);
    progress_clear(&call->progress);
    call->channel = MAIN_CHANNEL;
}

bool relay_is_parked(const Call *call) {
    return call->relay.phase == RELAY_PARKED;
}

/* A stateless server has no way to hear of a refusal, so that ends the call. */
static Step refuse(Call *call, ServerRequest *server_request, const char *why) {
    if (server_request_refuse(server_request, why))
        return STEP_GO;
    request_forget(&call->request);
    call->sent = true;
    return call_fail(call, STATUS_FAILED, "The server %s needs input that it cannot have: %s",
                     call->run_server->name, why);
}

static Step admit(Call *call, ServerRequest *server_request) {
    SCOPED(Decision) decision = {0};
    SCOPED(Buf) scratch = {0};
    AUTO_FREE char *method = str_dup(str_head(json_string(server_request->method, &scratch), 128));
    const char *refusal = why_impossible(call, server_request);
    if (!refusal &&
        !authz_allows(call->session, call->run_server, method, server_request->params, &decision))
        refusal = decision.reason ? decision.reason : "Postern's rules do not allow it";

    Relayed *relayed = vec_push(&call->relay.open, (Relayed){.key = xstrdup(server_request->key)});
    Buf *fields = &relayed->fields;
    random_hex(relayed->ticket, sizeof(relayed->ticket));
    buf_putc(fields, '{');
    json_add_text(fields, "server", call->run_server->name);
    json_add_text(fields, "method", method);
    json_add_text(fields, "rule", decision.rule);
    json_add_text(fields, "refusal", refusal);
    if (server_request->params) {
        json_put_key(fields, "params");
        redact_json(call_redactor(call), fields, server_request->params,
                    (RedactLimits){RECORDED_STRING_BYTES, RECORDED_BYTES});
    }
    if (refusal) {
        conclude(call, relayed, "denied", NULL);
        return refuse(call, server_request, refusal);
    }
    relay_send_waiting(call);
    return STEP_GO;
}

static void withdraw(Call *call, Relayed *relayed) {
    if (relayed->sent)
        rpc_put_cancel(session_output(call->session, call->channel), relayed->ticket);
    conclude(call, relayed, "cancelled", NULL);
}

void relay_withdraw_all(Call *call) {
    while (call->relay.open.count)
        withdraw(call, call->relay.open.data);
    vec_clear(&call->relay.open);
}

static void answer(Call *call, Relayed *relayed, const Json *result) {
    ServerRequest *server_request = server_request_find(call->request, relayed->key);
    conclude(call, relayed, "ok", result);
    server_request_answer(server_request, json_raw(result));
}

static void take_answers(Call *call, const Json *answers) {
    for (size_t i = call->relay.open.count; i-- > 0;) {
        Relayed *relayed = &call->relay.open.data[i];
        SCOPED(JsonDoc) doc = {0};
        SCOPED(Buf) scratch = {0};
        Error error;
        Str key = json_string(json_parse(&doc, str(relayed->key), &error), &scratch);
        if (json_is(json_get_str(answers, key), JSON_OBJECT))
            answer(call, relayed, json_get_str(answers, key));
    }
}

static ServerRequest *first_new(const Call *call) {
    TAILQ_EACH_SAFE (server_request, &call->request->server_requests, entry) {
        bool known = false;
        VEC_EACH (relayed, &call->relay.open)
            known |= streq(relayed->key, server_request->key);
        if (!known)
            return server_request;
    }
    return NULL;
}

static void settle(Call *call) {
    task_begin_if_due(call);
    if (call->stateless && call->relay.open.count && !relay_is_parked(call) && !call->task)
        park(call);
    task_note_questions(call);
    call_await_input(call, call->relay.open.count || relay_is_parked(call));
}

void relay_take_answers(Call *call, const Json *answers) {
    take_answers(call, answers);
    settle(call);
}

void relay_on_asked(void *context) {
    Call *call = context;
    for (size_t i = call->relay.open.count; i-- > 0;)
        if (!server_request_find(call->request, call->relay.open.data[i].key))
            withdraw(call, &call->relay.open.data[i]);
    for (ServerRequest *server_request; (server_request = first_new(call));)
        if (admit(call, server_request) == STEP_ENDED)
            return;
    /* A client may send answers with its first request, if it knows what will be asked. */
    if (call->stateless && call->relay.phase == RELAY_UNASKED)
        take_answers(call, json_get(call->params, "inputResponses"));
    if (call->relay.phase == RELAY_UNASKED)
        call->relay.phase = RELAY_ASKED;
    settle(call);
}

void relay_take_response(AgentSession *session, const Rpc *rpc) {
    TAILQ_EACH_SAFE (call, &session->calls, entry) {
        VEC_EACH (relayed, &call->relay.open) {
            if (!json_string_is(rpc->id, relayed->ticket))
                continue;
            if (json_is(rpc->result, JSON_OBJECT)) {
                answer(call, relayed, rpc->result);
            } else {
                ServerRequest *server_request = server_request_find(call->request, relayed->key);
                conclude(call, relayed, "failed", NULL);
                if (refuse(call, server_request, "the agent's client refused it") == STEP_ENDED)
                    return;
            }
            settle(call);
            return;
        }
    }
}

static bool is_repeat_of(const Call *call, Method method, const Json *params) {
    LIST_EACH (key, LIST("name", "uri", "arguments")) {
        const Json *before = json_get(call->params, key), *now = json_get(params, key);
        if (before && now ? !json_equal(before, now) : before != now)
            return false;
    }
    return call->method == method;
}

bool relay_resume(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    const Json *state = json_get(rpc->params, "requestState");
    TAILQ_EACH_SAFE (call, &session->calls, entry) {
        if (!relay_is_parked(call) || !json_string_is(state, call->relay.state) ||
            !is_repeat_of(call, method_of(rpc), rpc->params))
            continue;
        const Json *token = json_get(json_get(rpc->params, "_meta"), "progressToken");
        json_doc_clear(&call->id_doc);
        json_doc_clear(&call->relay.token_doc);
        call->id = json_keep(&call->id_doc, rpc->id);
        call->progress.token = token ? json_keep(&call->relay.token_doc, token) : NULL;
        call->channel = channel;
        call->relay.phase = RELAY_ASKED;
        if (call->state == CALL_REPLYING) {
            result_release(call);
            return true;
        }
        relay_take_answers(call, json_get(rpc->params, "inputResponses"));
        return true;
    }
    return false;
}
