#include "broker/daemon/upstream/request.h"

#include "broker/daemon/upstream/remote.h"
#include "broker/daemon/upstream/subscription.h"
#include "broker/daemon/upstream/watch.h"

#define MAX_ABANDONED 1024
#define MAX_MESSAGE_BYTES KIB
/* A server may only have logged a reply, and be about to send it. */
#define GARBLED_WAIT_MS 1000

static StrayNoticeHandler *on_stray_notice;

void requests_on_stray_notice(StrayNoticeHandler *handler) {
    on_stray_notice = handler;
}

static void request_free(Request *request) {
    server_requests_drop(request);
    question_tasks_drop(request);
    server_task_drop(request);
    timer_free(request->overdue);
    buf_clear(&request->state);
    buf_clear(&request->answers);
    buf_clear(&request->params);
    buf_clear(&request->meta);
    free(request->run);
    free(request->call_id);
    free(request->caller);
    free(request->intent);
    free(request);
}

static void request_write(Request *request, Str params, Str meta, Str input) {
    const bool wants_progress = request->handler.progress && !request->task;
    Upstream *upstream = request->upstream;
    SCOPED(Buf) id = {0};
    request->id = ++upstream->last_request_id;
    buf_put_number(&id, request->id);

    Buf *out = stream_output(upstream->stream);
    rpc_open_request(out, buf_str(&id), request->method);
    json_add_spliced(out, params);
    json_add_spliced(out, input);
    if (meta.len || wants_progress) {
        json_open(out, "_meta", '{');
        json_add_spliced(out, meta);
        if (wants_progress)
            json_add_raw(out, "progressToken", buf_str(&id));
        buf_putc(out, '}');
    }
    rpc_close(out);
}

Request *request_send(Upstream *upstream, const char *method, Str params, Str meta,
                      RequestHandler handler) {
    Request *request = NEW(Request);
    request->upstream = upstream;
    request->method = method;
    request->handler = handler;
    request->run = handler.run ? xstrdup(handler.run) : NULL;
    request->offset = stream_written(upstream->stream) + stream_queued(upstream->stream);
    TAILQ_INIT(&request->server_requests);
    if (upstream->stateless) {
        buf_put(&request->params, params);
        buf_put(&request->meta, meta);
        json_add_spliced(&request->meta,
                         str("\"" MCP_META "protocolVersion\":\"" MCP_STATELESS "\","
                             "\"" MCP_META "clientInfo\":" MCP_SELF ","
                             "\"" MCP_META "clientCapabilities\":{"));
        buf_put(&request->meta,
                handler.run ? handler.abilities : str("\"roots\":{}," UPSTREAM_EXTENSIONS));
        buf_putc(&request->meta, '}');
        meta = buf_str(&request->meta);
    }
    TAILQ_INSERT_TAIL(&upstream->requests, request, entry);
    conduct_begin(request);
    request_write(request, params, meta, (Str){0});
    return request;
}

void request_repeat(Request *request, Str input) {
    request_write(request, buf_str(&request->params), buf_str(&request->meta), input);
}

void request_continue(Request *request, const char *method, Str params) {
    request->method = method;
    request_write(request, params, buf_str(&request->meta), (Str){0});
}

void request_post(Upstream *upstream, const char *method, Str params) {
    Request *request = request_send(upstream, method, params, (Str){0}, (RequestHandler){0});
    upstream->posted[upstream->post_count++ % COUNT(upstream->posted)] = request->id;
    request_forget(&request);
}

void request_forget(Request **request) {
    if (!*request)
        return;
    TAILQ_REMOVE(&(*request)->upstream->requests, *request, entry);
    conduct_end(*request);
    request_free(steal(request));
}

static void abandoned_free(Upstream *upstream, Request *request) {
    TAILQ_REMOVE(&upstream->abandoned, request, entry);
    upstream->abandoned_count--;
    request_free(request);
}

void request_cancel(Request **request, const char *reason, RecordOrigin origin,
                    const char *call_id) {
    if (!*request)
        return;
    Upstream *upstream = (*request)->upstream;
    conduct_note_cancel(*request);
    if (upstream->stream && (!(*request)->task || server_task_is_fetching((*request)->task))) {
        Buf *out = stream_output(upstream->stream);
        rpc_open_request(out, (Str){0}, "notifications/cancelled");
        json_add_number(out, "requestId", (*request)->id);
        json_add_text(out, "reason", reason);
        rpc_close(out);
    }
    if (call_id) {
        Request *kept = NEW(Request);
        *kept = (Request){.id = (*request)->id,
                          .handler.late = (*request)->handler.late,
                          .run = xstrdup(origin.run),
                          .caller = origin.caller ? xstrdup(origin.caller) : NULL,
                          .intent = origin.intent ? xstrdup(origin.intent) : NULL,
                          .call_id = xstrdup(call_id),
                          .abandoned_ms = clock_ms(),
                          .was_task = (*request)->task};
        if (upstream->abandoned_count == MAX_ABANDONED)
            abandoned_free(upstream, TAILQ_FIRST(&upstream->abandoned));
        TAILQ_INSERT_TAIL(&upstream->abandoned, kept, entry);
        upstream->abandoned_count++;
    }
    request_forget(request);
}

static void request_finish(Request *request, Reply reply) {
    RequestHandler handler = request->handler;
    reply.wrote = conduct_wrote(request);
    reply.sent |= request->task != NULL;
    request_forget(&request);
    if (handler.reply)
        handler.reply(handler.context, &reply);
}

void requests_lose(Upstream *upstream, const char *problem, uint64_t written) {
    for (Request *request; (request = TAILQ_FIRST(&upstream->requests));)
        request_finish(request, (Reply){REPLY_LOST, NULL, problem, written > request->offset});
    TAILQ_EACH_SAFE (request, &upstream->abandoned, entry)
        abandoned_free(upstream, request);
}

size_t reply_describe(const Reply *reply, Buf *out) {
    if (reply->kind != REPLY_ERROR) {
        buf_puts(out, reply->problem);
        return 0;
    }
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) masked = {0};
    Str message = json_string(json_get(reply->value, "message") ?: reply->value, &scratch);
    size_t count = mask_text(broker.masker, &masked, message);
    if (count)
        message = buf_str(&masked);
    redact_text_head(broker.redactor, &clean, message, MAX_MESSAGE_BYTES);
    buf_printf(out, "it answered with error %.0f: %s",
               json_double(json_get(reply->value, "code"), 0), buf_text(&clean));
    return count;
}

const Json *reply_next_cursor(const Upstream *upstream, const Reply *reply) {
    const Json *cursor = reply->kind == REPLY_RESULT ? json_get(reply->value, "nextCursor") : NULL;
    /* Some libraries write "no more" as null, or as "", which is a cursor from 2026-07-28 on. */
    bool ends = json_is(cursor, JSON_NULL) || (!upstream->stateless && json_string_is(cursor, ""));
    return ends ? NULL : cursor;
}

Request *request_find(Upstream *upstream, Str id) {
    uint64_t number = rpc_id_number(id);
    Request *request;
    TAILQ_FOREACH (request, &upstream->requests, entry)
        if (request->id == number)
            return request;
    return NULL;
}

Request *request_find_origin(Upstream *upstream, Str id) {
    uint64_t number = rpc_id_number(id);
    TAILQ_EACH_SAFE (request, &upstream->requests, entry)
        if (request->id == number || server_task_began_as(request->task, number))
            return request;
    return NULL;
}

static void record_late(const Upstream *upstream, const Request *request, const Reply *reply) {
    bool tool_error = json_is_true(json_get(reply->value, "isError"));
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "server", upstream->name);
    json_open(&fields, "result", '{');
    json_add_text(&fields, "status",
                  reply->kind != REPLY_RESULT ? "failed"
                  : tool_error                ? "tool_error"
                                              : "ok");
    json_add_number(&fields, "bytes", json_raw(reply->value).len);
    json_add_text(&fields, "sha256", digest_of(json_raw(reply->value)).hex);
    buf_puts(&fields, "}}");
    broker_record("call.late", (RecordOrigin){request->run, request->caller, request->intent},
                  request->call_id, &fields);
}

static void take_late(Upstream *upstream, Str id, const Reply *reply) {
    uint64_t number = rpc_id_number(id);
    TAILQ_EACH_SAFE (request, &upstream->abandoned, entry) {
        if (request->id != number)
            continue;
        const Json *task = server_task_in(upstream, reply);
        const bool is_outcome = !task && !request->was_task;
        if (task)
            server_task_cancel(upstream, json_get(task, "taskId"));
        if (is_outcome && request->handler.late)
            request->handler.late(request->run, request->call_id, reply);
        else if (is_outcome)
            record_late(upstream, request, reply);
        abandoned_free(upstream, request);
        return;
    }
    for (size_t i = 0; number && i < COUNT(upstream->posted); i++)
        if (upstream->posted[i] == number)
            return;
    SCOPED(Buf) words = {0};
    buf_printf(&words, "id %.*s", STR_FORMAT(id.len ? id : str("none")));
    if (reply->kind != REPLY_RESULT) {
        buf_puts(&words, ": ");
        reply_describe(reply, &words);
    }
    server_log_write(&upstream->server_log, "reply that matches no call", buf_str(&words));
}

static void take_reply(Upstream *upstream, Str id, Reply reply) {
    Request *request = request_find(upstream, id);
    if (!request) {
        take_late(upstream, id, &reply);
        return;
    }
    timer_free(steal(&request->overdue));
    reply.masked = request->masked;
    Error problem;
    if (request->handler.task && server_task_take_reply(request, &reply, &problem))
        return;
    const Json *type = request->task ? NULL : json_get(reply.value, "resultType");
    type = json_is(type, JSON_NULL) ? NULL : type;
    if (reply.kind == REPLY_RESULT && !json_is(reply.value, JSON_OBJECT)) {
        reply.problem = "its result is not an object";
    } else if (reply.kind == REPLY_RESULT && json_string_is(type, "input_required")) {
        reply.problem = server_requests_take_result(request, reply.value);
        if (!reply.problem)
            return;
    } else if (reply.kind == REPLY_RESULT && type && !json_string_is(type, "complete")) {
        reply.problem = "its result has an unknown resultType";
    }
    if (!reply.failure && reply.kind != REPLY_LOST) {
        reply.kind = reply.problem ? REPLY_INVALID : reply.kind;
        reply.sent = true;
    }
    request_finish(request, reply);
}

static void take_notification(Upstream *upstream, const Rpc *rpc) {
    if (rpc_is(rpc, "notifications/progress")) {
        Request *request =
            request_find_origin(upstream, json_raw(json_get(rpc->params, "progressToken")));
        if (request && request->handler.progress)
            request->handler.progress(request->handler.context, rpc->params);
    } else if (rpc_is(rpc, "notifications/tools/list_changed")) {
        upstream->listing.changes++;
        listing_refresh(upstream);
        broker_wake();
    } else if (rpc_is(rpc, "notifications/prompts/list_changed")) {
        offers_note_change(upstream, OFFER_PROMPTS);
    } else if (rpc_is(rpc, "notifications/resources/list_changed")) {
        offers_note_change(upstream, OFFER_RESOURCES);
        offers_note_change(upstream, OFFER_TEMPLATES);
    } else if (rpc_is(rpc, "notifications/resources/updated")) {
        watches_take_update(upstream, rpc->params);
    } else if (rpc_is(rpc, "notifications/tasks/status") || rpc_is(rpc, "notifications/tasks")) {
        server_task_take_notice(upstream, rpc->params);
    } else if (rpc_is(rpc, RPC_TASK_NOTICE)) {
        Request *request = request_find(upstream, json_raw(json_get(rpc->root, RPC_RELATED)));
        if (request && request->handler.task)
            request->handler.task(request->handler.context, rpc->params);
    } else if (rpc_is(rpc, "notifications/cancelled")) {
        subscriptions_take_cancel(upstream, json_get(rpc->params, "requestId"));
        server_requests_take_cancel(upstream, json_get(rpc->params, "requestId"));
    } else if (json_is(rpc->params, JSON_OBJECT) &&
               (rpc_is(rpc, "notifications/message") ||
                rpc_is(rpc, "notifications/elicitation/complete"))) {
        Request *request = request_behind(upstream, rpc);
        if (request && request->handler.notice)
            request->handler.notice(request->handler.context, rpc);
        else if (!json_get(rpc->root, RPC_RELATED) && on_stray_notice)
            on_stray_notice(upstream, rpc);
    }
}

static void on_overdue(void *request) {
    request_finish(request, (Reply){REPLY_INVALID, NULL,
                                    "its reply is not on a line of its own: it has other output "
                                    "before it, or line breaks in it",
                                    .sent = true});
}

static void take_unusable(Upstream *upstream, Str line, RpcFault *fault) {
    /* A log line that only mentions an id must not fail that request. */
    if (line.data[0] == '{' && memmem(line.data, line.len, "\"jsonrpc\"", 9) &&
        !fault->sniff.has_method && fault->sniff.id[0]) {
        error_prefix(&fault->why, "its reply is not valid");
        take_reply(upstream, str(fault->sniff.id), (Reply){REPLY_INVALID, NULL, fault->why.text});
        return;
    }
    server_log_write(&upstream->server_log, "stdout (not MCP)", line);
    Request *request = request_find(upstream, garbled_feed(&upstream->garbled, line));
    if (request && !request->overdue) {
        request->overdue = timer_new(on_overdue, request);
        timer_start(request->overdue, GARBLED_WAIT_MS);
    }
}

static void note_masked(Upstream *upstream, const Rpc *rpc) {
    double masked = upstream->remote ? json_double(json_get(rpc->root, RPC_MASKED), 0) : 0;
    const Json *id = masked < 1 ? NULL : rpc->method ? json_get(rpc->root, RPC_RELATED) : rpc->id;
    Request *request = id ? request_find(upstream, json_raw(id)) : NULL;
    if (request)
        request->masked += (size_t)MIN(masked, UINT32_MAX);
}

static void take_message(Upstream *upstream, const Rpc *rpc) {
    Reply failure;
    Error why;
    upstream->garbled.continues = false;
    note_masked(upstream, rpc);
    if (remote_take_failure(upstream, rpc, &failure, &why))
        take_reply(upstream, json_raw(rpc->id), failure);
    else if (!rpc->method)
        take_reply(upstream, json_raw(rpc->id),
                   rpc->error ? (Reply){REPLY_ERROR, rpc->error}
                              : (Reply){REPLY_RESULT, rpc->result});
    else if (rpc->id)
        server_requests_take_request(upstream, rpc);
    else
        take_notification(upstream, rpc);
}

/* False unless it is an array that starts with a message. Requests in it are answered singly. */
static bool take_batch(Upstream *upstream, char *line, size_t len) {
    SCOPED(JsonDoc) doc = {0};
    const uint64_t starts = upstream->starts;
    const Json *batch = line[0] == '[' ? json_parse(&doc, (Str){line, len}, IGNORE_ERROR) : NULL;
    if (!json_get(json_first(batch, JSON_ARRAY), "jsonrpc"))
        return false;
    JSON_EACH (message, batch)
        if (message->type == JSON_OBJECT && upstream->starts == starts)
            requests_take_line(upstream, line + (message->data - line), message->len);
    return true;
}

void requests_take_line(Upstream *upstream, char *line, size_t len) {
    uint64_t starts = upstream->starts;
    for (size_t at = 0; upstream->stream && upstream->starts == starts &&
                        (at += rpc_padding((Str){line + at, len - at})) < len;) {
        Rpc rpc;
        RpcFault fault;
        size_t taken = rpc_parse_from_server(&rpc, &upstream->doc, line + at, len - at, &fault);
        if (taken == 0) {
            if (!take_batch(upstream, line + at, len - at))
                take_unusable(upstream, (Str){line + at, len - at}, &fault);
            return;
        }
        take_message(upstream, &rpc);
        at += taken;
    }
}

void requests_take_oversize(Upstream *upstream, const Sniff *sniff) {
    Error why;
    error_set(&why, "its reply is over the limit of %zu bytes (limits.messageBytes)",
              broker.config->limits.message_bytes);
    server_log_write(&upstream->server_log, "stdout", str(why.text));
    if (!sniff->has_method)
        take_reply(upstream, str(sniff->id),
                   (Reply){REPLY_INVALID, NULL, why.text, .too_large = true});
}
