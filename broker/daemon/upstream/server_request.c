/*
 * What a server asks of its client. In the legacy era that is a request of its own, which is put
 * down to a call in flight. In the stateless era it is a result that asks for the call to be
 * repeated.
 */
#include "broker/daemon/upstream/request.h"

#include <ctype.h>

#define MAX_ROUNDS 32
#define MAX_OPEN 16
#define MAX_SERVER_REQUEST_MIB 8
/* A cancelled call may go on asking for this long. */
#define ECHO_MS 10000
/* A server that floods us with requests and reads no answers gets no more of them. */
#define MAX_QUEUED_FOR_ANSWERS (128 * MIB)

static void put_roots(const Upstream *upstream, Buf *out) {
    buf_puts(out, "{\"roots\":[");
    VEC_EACH (root, &upstream->roots) {
        json_add_spliced(out, str("{\"uri\":\"file://"));
        for (const unsigned char *at = (const unsigned char *)*root; *at; at++)
            if (isalnum(*at) || strchr("/-._~", *at))
                buf_putc(out, (char)*at);
            else
                buf_printf(out, "%%%02X", *at);
        buf_putc(out, '"');
        json_add_text(out, "name", basename(*root));
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}

static bool is_for_our_roots(const Upstream *upstream, const Json *method) {
    const ServerConfig *server = config_server(broker.config, upstream->name);
    return json_string_is(method, "roots/list") && !(server && server->agent_roots);
}

static ServerRequest *server_request_new(Request *request, char *key, const Json *source) {
    ServerRequest *server_request = NEW(ServerRequest);
    const Json *kept = json_keep(&server_request->doc, source);
    server_request->request = request;
    server_request->key = key;
    server_request->id = json_get(kept, "id");
    server_request->method = json_get(kept, "method");
    server_request->params = json_get(kept, "params");
    TAILQ_INSERT_TAIL(&request->server_requests, server_request, entry);
    return server_request;
}

static void server_request_free(ServerRequest *server_request) {
    TAILQ_REMOVE(&server_request->request->server_requests, server_request, entry);
    json_doc_clear(&server_request->doc);
    free(server_request->key);
    free(server_request);
}

static void send_error(Upstream *upstream, const Json *id, int code, const char *why) {
    if (upstream->stream)
        rpc_put_error(stream_output(upstream->stream), json_raw(id), code, why, (Str){0});
}

static void send_result(Upstream *upstream, const Json *id, Str result) {
    Buf *out = stream_output(upstream->stream);
    rpc_open_result(out, json_raw(id));
    json_add_spliced(out, json_inside(result));
    rpc_close(out);
}

bool server_request_refuse(ServerRequest *server_request, const char *why) {
    Upstream *upstream = server_request->request->upstream;
    if (server_request->task)
        question_task_refuse(server_request->task, TASK_FAILED, why);
    else if (!upstream->stateless)
        send_error(upstream, server_request->id, RPC_METHOD_NOT_FOUND, why);
    server_request_free(server_request);
    return !upstream->stateless;
}

void server_requests_drop(Request *request) {
    TAILQ_EACH_SAFE (server_request, &request->server_requests, entry)
        server_request_refuse(server_request, "the call that this belongs to has ended");
}

static void add_answer(Request *request, Str key, Str result) {
    json_add_spliced(&request->answers, key);
    buf_putc(&request->answers, ':');
    buf_put(&request->answers, result);
}

static void repeat_if_answered(Request *request) {
    if (!TAILQ_EMPTY(&request->server_requests))
        return;
    SCOPED(Buf) input = {0};
    if (request->answers.len)
        buf_printf(&input, "\"inputResponses\":{%s}", request->answers.data);
    json_add_raw(&input, "requestState", buf_str(&request->state));
    buf_clear(&request->answers);
    buf_clear(&request->state);
    request_repeat(request, buf_str(&input));
}

void server_request_answer(ServerRequest *server_request, Str result) {
    Request *request = server_request->request;
    if (request->upstream->stateless)
        add_answer(request, str(server_request->key), result);
    else if (server_request->task)
        question_task_answer(server_request->task, result);
    else
        send_result(request->upstream, server_request->id, result);
    server_request_free(server_request);
    if (request->upstream->stateless && request->task)
        server_task_wake(request);
    else if (request->upstream->stateless)
        repeat_if_answered(request);
}

void server_request_withdraw(ServerRequest *server_request) {
    const RequestHandler *handler = &server_request->request->handler;
    if (server_request->task)
        question_task_refuse(server_request->task, TASK_CANCELLED, "it was withdrawn");
    server_request_free(server_request);
    handler->asked(handler->context);
}

ServerRequest *server_request_find(Request *request, const char *key) {
    if (request)
        TAILQ_EACH_SAFE (server_request, &request->server_requests, entry)
            if (streq(server_request->key, key))
                return server_request;
    return NULL;
}

static const char *count_round(Request *request, size_t bytes, const Json *wanted) {
    if (++request->rounds > MAX_ROUNDS)
        return "it keeps asking for input, more than " SPELL(MAX_ROUNDS) " times";
    if (bytes > MAX_SERVER_REQUEST_MIB * MIB || (wanted && wanted->count > MAX_OPEN))
        return "it asked for too much input: more than " SPELL(MAX_OPEN) " questions or " SPELL(
            MAX_SERVER_REQUEST_MIB) " MiB";
    return NULL;
}

/* False if there is nobody to ask. */
static bool take_input_request(Request *request, const Json *key, const Json *source) {
    if (is_for_our_roots(request->upstream, json_get(source, "method"))) {
        SCOPED(Buf) roots = {0};
        put_roots(request->upstream, &roots);
        add_answer(request, json_raw(key), buf_str(&roots));
        return true;
    }
    return request->handler.asked && server_request_new(request, str_dup(json_raw(key)), source);
}

const char *server_requests_follow_task(Request *request, const Json *wanted, Strings *asked) {
    bool changed = false, counted = false;
    TAILQ_EACH_SAFE (server_request, &request->server_requests, entry) {
        bool stays = false;
        JSON_EACH_MEMBER (key, source, wanted)
            stays |= str_equal(json_raw(key), str(server_request->key));
        if (!stays)
            server_request_free(server_request);
        changed |= !stays;
    }
    JSON_EACH_MEMBER (key, source, wanted) {
        AUTO_FREE char *name = str_dup(json_raw(key));
        if (list_has(strings_list(asked), name))
            continue;
        const char *fault = counted ? NULL : count_round(request, wanted->len, wanted);
        if (fault)
            return fault;
        changed = counted = true;
        strings_add(asked, name);
        take_input_request(request, key, source);
    }
    if (request->answers.len)
        server_task_wake(request);
    if (changed)
        request->handler.asked(request->handler.context);
    return NULL;
}

const char *server_requests_take_result(Request *request, const Json *result) {
    const Json *wanted = json_get(result, "inputRequests");
    if (!request->upstream->stateless || !TAILQ_EMPTY(&request->server_requests))
        return "it keeps asking for input";
    const char *fault = count_round(request, result->len, wanted);
    if (fault)
        return fault;
    buf_put(&request->state, json_raw(json_get(result, "requestState")));
    JSON_EACH_MEMBER (key, source, wanted)
        if (!take_input_request(request, key, source))
            return "it asked for input where none can be given";
    if (TAILQ_EMPTY(&request->server_requests))
        repeat_if_answered(request);
    else
        request->handler.asked(request->handler.context);
    return NULL;
}

Request *request_behind(Upstream *upstream, const Rpc *rpc) {
    const Json *related = json_get(rpc->root, RPC_RELATED);
    const Json *task = json_get(json_get(rpc->params, "_meta"), MCP_RELATED_TASK);
    Request *latest = NULL;
    if (related)
        return request_find_origin(upstream, json_raw(related));
    if (task && (latest = server_task_find(upstream, json_get(task, "taskId"))))
        return latest;
    TAILQ_EACH_SAFE (request, &upstream->requests, entry) {
        if (!request->run)
            continue;
        if (latest && !streq(latest->run, request->run))
            return NULL;
        latest = request;
    }
    TAILQ_EACH_SAFE (request, &upstream->abandoned, entry)
        if (latest && clock_ms() - request->abandoned_ms < ECHO_MS &&
            !streq(latest->run, request->run))
            return NULL;
    /* A task may speak before it is announced. Any other that is unknown was given up. */
    return task && latest && (latest->task || !latest->handler.asks_for_task) ? NULL : latest;
}

static void pass_on(Upstream *upstream, const Rpc *rpc) {
    Request *request = upstream->stateless ? NULL : request_behind(upstream, rpc);
    if (!request || !request->handler.asked) {
        send_error(upstream, rpc->id, RPC_METHOD_NOT_FOUND,
                   "Postern cannot tell which agent this is for: it passes a request on only "
                   "during a call, and while no other run has a call to this server");
    } else if (++request->rounds > MAX_ROUNDS || rpc->root->len > MAX_SERVER_REQUEST_MIB * MIB) {
        send_error(upstream, rpc->id, RPC_INVALID_REQUEST,
                   "a call may ask " SPELL(MAX_ROUNDS) " times, with " SPELL(
                       MAX_SERVER_REQUEST_MIB) " MiB each");
    } else {
        ServerRequest *question =
            server_request_new(request, xprintf("\"request-%u\"", request->rounds), rpc->root);
        if (json_is(json_get(rpc->params, "task"), JSON_OBJECT))
            question_task_begin(question);
        request->handler.asked(request->handler.context);
    }
}

void server_requests_take_request(Upstream *upstream, const Rpc *rpc) {
    SCOPED(Buf) roots = {0};
    if (stream_queued(upstream->stream) > MAX_QUEUED_FOR_ANSWERS)
        return;
    if (rpc_is(rpc, "ping")) {
        send_result(upstream, rpc->id, str("{}"));
    } else if (is_for_our_roots(upstream, rpc->method)) {
        put_roots(upstream, &roots);
        send_result(upstream, rpc->id, buf_str(&roots));
    } else if (!question_tasks_take_request(upstream, rpc)) {
        pass_on(upstream, rpc);
    }
}

void server_requests_take_cancel(Upstream *upstream, const Json *id) {
    TAILQ_EACH_SAFE (request, &upstream->requests, entry) {
        TAILQ_EACH_SAFE (server_request, &request->server_requests, entry) {
            if (id && server_request->id && !upstream->stateless &&
                json_equal(server_request->id, id)) {
                server_request_withdraw(server_request);
                return;
            }
        }
    }
}
