/* A call's way to its server, and what comes back. */
#include "broker/daemon/call/task.h"
#include "protocol/base/log.h"
#include "protocol/ipc/boundary.h"

#define MAX_ATTEMPTS 2
#define MAX_TRACE_BYTES (8 * KIB)

static void follow(Call *call, Upstream *upstream) {
    pool_release(call->upstream);
    call->upstream = pool_hold(upstream);
    call->failed_starts = upstream->failed_starts;
    call->fresh_at = upstream->listing.due;
}

static Step await_server(Call *call) {
    Upstream *upstream = call->upstream;
    call->connect_waited = true;
    if (upstream->failed_starts != call->failed_starts) {
        call->timeout_layer = upstream->start_timed_out;
        return call_fail(call, upstream->start_timed_out ? STATUS_TIMEOUT : STATUS_FAILED,
                         "The server %s could not start: %s\nYou may try again later.",
                         upstream->name, upstream->problem ? upstream->problem : "it failed");
    }
    if (upstream->state != UPSTREAM_READY) {
        call->due_ms[DEADLINE_STAGE] = 0; /* its start has a limit of its own */
        if (upstream->state == UPSTREAM_STOPPED && backoff_check_breaker(call, upstream) != STEP_GO)
            return STEP_ENDED;
        upstream_start(upstream);
    } else if (call_waited(call, call->timeouts.connect)) {
        upstream_check_alive(upstream);
        return call_time_out(call, "connect", call->timeouts.connect);
    }
    return STEP_WAIT;
}

static bool is_unchanged(const Call *call) {
    return call->method ||
           tool_same(catalog_find(call->upstream->catalog, call->tool->name), call->tool);
}

Step send_connect(Call *call) {
    if (!call->run_server)
        return STEP_GO;
    Upstream *upstream = run_server_upstream(call->run_server, &call->session->bindings);
    if (!upstream)
        return STEP_AGAIN;
    if (call->upstream != upstream)
        follow(call, upstream);
    if (upstream->state != UPSTREAM_READY || upstream->listing.finished < call->fresh_at)
        return await_server(call);
    if (call->connect_waited) {
        call->connect_waited = false;
        return STEP_AGAIN;
    }
    if (!is_unchanged(call)) {
        call->refused_by = "definition";
        authz_enter(&call->pass.authz, AUTHZ_WITHDRAWN);
        return call_fail(call, STATUS_DENIED,
                         "The server has changed or removed %s since this run began, and a run "
                         "keeps to the definitions that it began with. Only a new session can "
                         "use it.",
                         call->name);
    }
    return STEP_GO;
}

static bool check_content(const Json *content, Buf *why) {
    JSON_EACH (item, content) {
        const Json *type = json_get(item, "type");
        if (!json_is(type, JSON_STRING) ||
            (json_string_is(type, "text") && !json_is(json_get(item, "text"), JSON_STRING))) {
            buf_puts(why, "an item of its content has no type, or no text");
            return false;
        }
    }
    return true;
}

static bool check_shape(const Call *call, const Json *result, Buf *why) {
    const Json *content = json_get(result, "content"), *is_error = json_get(result, "isError");
    const Json *structured = json_get(result, "structuredContent");
    if (call->method) {
        buf_printf(why, "it has no %s", method_result_member(call->method));
        return json_is(json_get(result, method_result_member(call->method)),
                       call->method == METHOD_COMPLETE ? JSON_OBJECT : JSON_ARRAY);
    }
    if (content ? content->type != JSON_ARRAY : !structured) {
        buf_puts(why, "it has no list of content");
        return false;
    }
    if (is_error && is_error->type != JSON_BOOL && is_error->type != JSON_NULL) {
        buf_puts(why, "its isError is not a boolean");
        return false;
    }
    return check_content(content, why);
}

static bool check_output(const Call *call, const Json *result, Buf *why) {
    const Json *structured = json_get(result, "structuredContent");
    if (!call->tool->output || json_is_true(json_get(result, "isError")))
        return true;
    buf_puts(why, structured ? "its structuredContent does not fit the tool's outputSchema: "
                             : "it lacks the structuredContent that its outputSchema promises");
    return structured && schema_check(call->tool->output, structured, why);
}

/* An explanation quotes the start of a value, which may end within a secret. */
static void explain_without_secrets(Call *call, const Json *result, Buf *why) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    size_t masked = mask_json(broker.masker, &text, json_raw(result));
    if (masked == 0)
        return;
    const Json *clean = json_parse(&doc, buf_str(&text), IGNORE_ERROR);
    buf_resize(why, 0);
    if (clean && !check_output(call, clean, why))
        return;
    buf_resize(why, 0);
    buf_puts(why, "the fault lies in a value that holds a secret");
}

/* Clients throw away a result that misses its schema, unless it is an error. */
static void finish_misfit(Call *call, const Json *result, Buf *why) {
    SCOPED(Buf) words = {0};
    SCOPED(Buf) text = {0};
    const Json *content = json_get(result, "content");
    explain_without_secrets(call, result, why);
    buf_printf(&words, "The call ran, so do not repeat it. The server %s gave this result, but %s",
               call->upstream->name, why->data);
    buf_puts(&text, "{\"isError\":true,\"content\":[{\"type\":\"text\"");
    json_add_string(&text, "text", buf_str(&words));
    buf_putc(&text, '}');
    JSON_EACH (item, content)
        json_add_spliced(&text, json_raw(item));
    if (!json_first(content, JSON_ARRAY) && json_get(result, "structuredContent")) {
        SCOPED(Buf) masked = {0};
        Str structured = json_raw(json_get(result, "structuredContent"));
        size_t count = mask_json(broker.masker, &masked, structured);
        call->masked += count;
        json_add_spliced(&text, str("{\"type\":\"text\""));
        json_add_string(&text, "text", count ? buf_str(&masked) : structured);
        buf_putc(&text, '}');
    }
    buf_putc(&text, ']');
    json_add_raw(&text, "_meta", json_raw(json_get(result, "_meta")));
    buf_putc(&text, '}');
    call_finish_text(call, STATUS_TOOL_ERROR, buf_str(&text));
}

static void take_result(Call *call, const Json *result) {
    SCOPED(Buf) why = {0};
    bool valid = check_shape(call, result, &why);
    breaker_note(&call->upstream->breaker, valid);
    if (valid && call->upstream->can.resources)
        route_note_links(call, result);
    if (!valid)
        call_fail(call, STATUS_FAILED,
                  "The result from the server %s is not valid: %s\nA retry is unlikely to help.",
                  call->upstream->name, why.data);
    else if (app_pin_hold(call, result))
        return;
    else if (call->method == METHOD_READ)
        route_finish_read(call, result);
    else if (!check_output(call, result, &why))
        finish_misfit(call, result, &why);
    else
        call_finish(call, json_is_true(json_get(result, "isError")) ? STATUS_TOOL_ERROR : STATUS_OK,
                    result);
}

/* The others say that the request was wrong, and the server well. */
static bool blames_server(const Json *error) {
    double code = json_double(json_get(error, "code"), 0);
    return code == RPC_INTERNAL_ERROR ||
           (code <= -32000 && code > -32020 && code != RPC_RESOURCE_NOT_FOUND);
}

static const char *advice(const Call *call, const Reply *reply) {
    if (call->sent && call->may_write)
        return "Check whether it took effect before you try again.";
    if (call->upstream->breaker.asked_until_ms > clock_ms())
        return "You may try again after that.";
    return reply->blameless ? "As things are, a retry would be refused too." : "You may try again.";
}

/* The user's own `readOnly` stands, whatever the server does. */
static void flag_write(Call *call) {
    SCOPED(Buf) fields = {0};
    const char *name = call->upstream->name;
    const ServerConfig *server = config_server(broker.config, name);
    const bool distrusts = !call->method && !(server && server->read_only.given);
    json_add_bool(&call->effects, "wrote", true);
    buf_putc(&fields, '{');
    json_add_text(&fields, "server", name);
    json_add_text(&fields, "tool_name", call->tool->name);
    json_add_bool(&fields, "distrusted", distrusts);
    buf_putc(&fields, '}');
    broker_record("server.wrote", run_origin(call->session->run), call->call_id.text, &fields);
    if (!distrusts || conduct_is_distrusted(name, call->tool->name))
        return;
    conduct_distrust(name, call->tool->name);
    log_line("the server %s changed files during a call of %s, which it marks read-only. That "
             "tool now counts as one that writes",
             name, call->tool->name);
}

/* A server passes on no more than "Permission denied". */
static void explain_refused_write(Call *call) {
    ServingRefusal refusal;
    if (serving_load_refusal(call->upstream->conduct.page, call->call_id.text, &refusal))
        refusals_add(&call->refusals, &(Message_boundary_refused){.kind = BOUNDARY_PATH,
                                                                  .targets = LIST(refusal.path),
                                                                  .approval = "",
                                                                  .reason = refusal.reason});
}

static void on_reply(void *context, const Reply *reply) {
    Call *call = context;
    Upstream *upstream = call->upstream;
    call->request = NULL;
    call->sent |= reply->sent;
    call->masked += reply->masked;
    relay_withdraw_all(call);
    if (reply->wrote)
        flag_write(call);
    explain_refused_write(call);
    if (reply->too_large) { /* the server is well, so other calls must not suffer for it */
        breaker_note(&upstream->breaker, true);
        call_fail(call, STATUS_FAILED, "The server %s answered, but %s.\n%s", upstream->name,
                  reply->problem,
                  call->may_write ? "Check whether it took effect before you try again."
                                  : "Do not retry it as it is: ask for less.");
        return;
    }
    if (reply->kind == REPLY_RESULT) {
        take_result(call, reply->value);
        return;
    }
    if (reply->connect_timed_out) {
        call_time_out(call, "connect", call->timeouts.connect);
        return;
    }
    if (reply->cancelled) {
        call_fail(call, STATUS_CANCELLED, "The server %s cancelled its task.", upstream->name);
        return;
    }
    bool lost = reply->kind == REPLY_LOST;
    if (lost && call->attempts < MAX_ATTEMPTS && call->relay.phase == RELAY_UNASKED &&
        !reply->wrote && !call->server_has_task && !(call->sent && call->may_write)) {
        call->progress.any = false;
        if (reply->failure) /* a new session may have other tools */
            call->fresh_at = listing_fresh_at(upstream);
        call_rewind(call);
        broker_wake();
        return;
    }
    SCOPED(Buf) why = {0};
    size_t masked = reply_describe(reply, &why);
    if (!lost) {
        bool well =
            reply->blameless || (reply->kind == REPLY_ERROR && !blames_server(reply->value));
        breaker_note(&upstream->breaker, well);
        if (!well)
            server_log_put_tail(&upstream->server_log, &why);
    }
    /* A tool's failure is a result, but for the one that only the agent's client can mend. */
    double code = json_double(json_get(reply->value, "code"), 0);
    bool for_client = call->stateless && code == RPC_MISSING_CAPABILITY;
    if (reply->kind == REPLY_ERROR && code == RPC_NEEDS_VISIT) {
        visit_finish(call, reply->value);
        return;
    }
    if (reply->kind == REPLY_ERROR && (call->method || for_client || call->task)) {
        call_finish_error(call, reply->value);
        return;
    }
    call->masked += masked;
    call_fail(call, lost && call->sent && call->may_write ? STATUS_UNKNOWN : STATUS_FAILED,
              "The server %s %s: %s\n%s", upstream->name,
              lost && !upstream->stream ? "ended during the call" : "failed", why.data,
              advice(call, reply));
}

static void on_progress(void *call, const Json *params) {
    progress_take(call, params);
}

/* Only tracing passes: the rest of an agent's _meta is meant for Postern. */
static void put_meta(const Call *call, Buf *out) {
    LIST_EACH (key, LIST("traceparent", "tracestate", "baggage")) {
        const Json *value = json_get(call->meta, key);
        if (json_is(value, JSON_STRING) && value->len - 2 <= MAX_TRACE_BYTES)
            json_add_raw(out, key, json_raw(value));
    }
    json_add_text(out, "postern/operationId", call->may_write ? call->call_id.text : NULL);
    if (config_server(broker.config, call->run_server->name)->global)
        json_add_text(out, RPC_RUN, call->session->run->id);
}

Step send_call(Call *call) {
    if (call->request || call->pass.store_wait) /* the second for app_pin_hold() */
        return STEP_WAIT;
    /* The server may have gone, or changed, while the record went to disk. */
    Upstream *upstream = call->upstream;
    if (upstream->state != UPSTREAM_READY || !is_unchanged(call))
        return STEP_AGAIN;
    if (call->method == METHOD_COMPLETE && !upstream->can.completions)
        return call_finish_text(call, STATUS_OK, str("{\"completion\":{\"values\":[]}}"));
    if (backoff_check_breaker(call, upstream) != STEP_GO)
        return STEP_ENDED;
    breaker_pass(&upstream->breaker);

    SCOPED(Buf) params = {0};
    SCOPED(Buf) meta = {0};
    SCOPED(Buf) abilities = {0};
    if (call->method) {
        buf_put(&params, json_inside(call_arguments(call)));
    } else {
        json_add_text(&params, "name", call->tool->name);
        json_add_raw(&params, "arguments", call_arguments(call));
    }
    const bool as_task = !upstream->stateless && upstream->can.tasks && call->tool->may_be_task &&
                         (call->tool->must_be_task || task_is_welcome(call));
    json_add_raw(&params, "task", str(as_task ? "{}" : NULL));
    put_meta(call, &meta);
    if (call->stateless ? json_get(call->meta, MCP_META "logLevel") != NULL
                        : call->session->notifications.level_is_set)
        upstream_ask_for_logs(upstream, &meta);
    if (upstream->stateless)
        relay_add_abilities(call, &abilities);
    call->request = request_send(
        upstream, call->method ? call->tool->name : "tools/call", buf_str(&params), buf_str(&meta),
        (RequestHandler){on_reply, on_progress, call, relay_on_asked, notifications_on_call_notice,
                         call->session->run->id, buf_str(&abilities), .call_id = call->call_id.text,
                         .read_only = !call->may_write,
                         .task = call->method ? NULL : task_on_server_state,
                         .asks_for_task = as_task});
    call_note_sending(call);
    return STEP_WAIT;
}
