/* The end of a call: its record, then its reply. */
#include "broker/daemon/call/task.h"

#define SERVER_INFO MCP_META "serverInfo"

void result_add_text(Buf *out, Str text) {
    json_open(out, "content", '[');
    buf_puts(out, "{\"type\":\"text\"");
    json_add_string(out, "text", text);
    buf_puts(out, "}]");
}

static bool is_ours(const Json *key) {
    SCOPED(Buf) scratch = {0};
    Str name = json_string(key, &scratch);
    return str_equal(str_head(name, strlen("postern/")), str("postern/")) ||
           str_equal(name, str(SERVER_INFO)) || str_equal(name, str(MCP_RELATED_TASK));
}

static void add_status(const Call *call, Status status, Buf *out) {
    json_add_text(out, "postern/status", status_names[status]);
    json_add_bool(out, "postern/sent", call->sent);
    if (status == STATUS_NEEDS_APPROVAL)
        json_add_text(out, "postern/approval", call->approval.id);
}

static void add_meta(const Call *call, Status status, const Json *result, bool own, Buf *out) {
    size_t before = out->len;
    json_open(out, "_meta", '{');
    size_t empty = out->len;
    JSON_EACH_MEMBER (key, value, json_get(result, "_meta"))
        if (!is_ours(key))
            json_add_member(out, key, value);
    if (own || call->idempotency.state == KEY_REPLAYED)
        add_status(call, status, out);
    if (call->idempotency.state == KEY_REPLAYED)
        json_add_bool(out, "postern/replayed", true);
    refusals_add_member(out, "postern/refused", &call->refusals);
    task_add_relation(call, out);
    if (out->len == empty)
        buf_resize(out, before);
    else
        buf_putc(out, '}');
}

/* A server may not pass on why its connection failed. */
static void add_content(const Call *call, const Json *content, Buf *out) {
    json_open(out, "content", '[');
    JSON_EACH (item, content)
        json_add_spliced(out, json_raw(item));
    json_add_spliced(out, str("{\"type\":\"text\""));
    json_add_text(out, "text", call->refusals.words.data + 1);
    buf_puts(out, "}]");
}

/* Content passes as its bytes. Only what the agent's era could not parse is left out. */
static void add_result(const Call *call, const Json *result, Buf *out) {
    json_add_text(out, "resultType", call->stateless ? "complete" : NULL);
    if (call->stateless && (call->method == METHOD_READ || method_is_list(call->method)))
        json_add_spliced(out, str(MCP_UNCACHED));
    if (!call->method && !json_get(result, "content"))
        json_add_raw(out, "content", str("[]"));
    JSON_EACH_MEMBER (key, value, result) {
        if (json_string_is(key, "_meta") || json_string_is(key, "resultType") ||
            json_string_is(key, "ttlMs") || json_string_is(key, "cacheScope") ||
            (json_string_is(key, "isError") && value->type == JSON_NULL) ||
            (json_string_is(key, "structuredContent") && value->type != JSON_OBJECT &&
             !call->stateless))
            continue;
        if (call->refusals.words.len && json_string_is(key, "content") && value->type == JSON_ARRAY)
            add_content(call, value, out);
        else
            json_add_member(out, key, value);
    }
}

static void send_held(void *context) {
    Call *call = context;
    if (!call->unanswered && !relay_is_parked(call) && !call->task) {
        Buf *out = session_output(call->session, call->channel);
        rpc_open(out, json_raw(call->id));
        json_add_spliced(out, buf_str(&call->held_reply));
    }
    call_free(call);
}

void result_release(Call *call) {
    if (!call->pass.store_wait && !relay_is_parked(call))
        send_held(call);
}

static void on_record_synced(void *context, const char *problem UNUSED) {
    ((Call *)context)->pass.store_wait = NULL;
    result_release(context);
}

/* `member` is "result" or "error". */
static Buf *open_reply(Call *call, const char *member) {
    Buf *out = &call->held_reply;
    approval_stop_asking(call);
    relay_withdraw_all(call);
    progress_clear(&call->progress);
    if (!call->unanswered && !relay_is_parked(call) && !broker.config->sync_all && !call->task) {
        out = session_output(call->session, call->channel);
        rpc_open(out, json_raw(call->id));
    }
    json_open(out, member, '{');
    return out;
}

/* What has happened cannot be undone, so the agent hears of it even if its record is late. */
static Step close_reply(Call *call, Buf *out) {
    rpc_close(out);
    if (out != &call->held_reply || call->unanswered || (call->task && !broker.config->sync_all)) {
        call_free(call);
        return STEP_ENDED;
    }
    call_enter(call, CALL_REPLYING);
    pending_ipc_close(&call->pass.authz.ipc);
    command_free(call->command); /* which still looks at the call */
    call->command = NULL;
    idempotency_clear(call);
    store_cancel(&call->pass.store_wait);
    if (broker.config->sync_all)
        call->pass.store_wait = store_sync(broker.store, on_record_synced, call);
    timer_free(call->timer);
    call->timer = timer_new(send_held, call);
    timer_start(call->timer, relay_is_parked(call) ? call->timeouts.approval : PEER_WAIT_MS);
    return STEP_ENDED;
}

static Step finish_explaining(Call *call, const char *refusal) {
    const Decision *decision = &call->pass.authz.decision;
    Buf *out = open_reply(call, "result");
    json_add_text(out, "decision", effect_word(refusal ? EFFECT_DENY : decision->effect));
    json_add_text(out, "decided_by", refusal ? call->refused_by : decision->decided_by);
    json_add_text(out, "rule", refusal ? "" : decision->rule);
    json_add_text(out, "reason", refusal ? refusal : decision->reason ? decision->reason : "");
    json_add_text(out, "rule_id", refusal ? NULL : decision->rule_id);
    json_add_raw(out, "observed", refusal ? (Str){0} : buf_str(&decision->observed));
    json_add_bool(out, "deletion", decision->deletion);
    json_add_list(out, "targets", strings_list(&decision->targets));
    if (!refusal && call->command)
        json_add_spliced(out, json_inside(command_report(call)));
    else
        json_add_raw(out, "steps", str(!refusal && decision->steps ? decision->steps : "[]"));
    return close_reply(call, out);
}

/* `value` itself, or a copy in `doc` without the configured secrets. NULL if the copy cannot be
 * used: a server may have chosen a key that equals a masked one. */
static const Json *without_secrets(Call *call, const Json *value, JsonDoc *doc) {
    SCOPED(JsonDoc) parsed = {0};
    SCOPED(Buf) text = {0};
    size_t masked = mask_json(broker.masker, &text, json_raw(value));
    if (masked == 0)
        return value;
    call->masked += masked;
    const Json *root = json_parse_deep(&parsed, buf_str(&text), 2 * JSON_MAX_DEPTH, IGNORE_ERROR);
    return root ? json_keep(doc, root) : NULL;
}

static Step fail_unmaskable(Call *call) {
    return call_fail(call, STATUS_FAILED, "The reply holds a secret that cannot be masked.");
}

/* A mask fits no "pattern", "format" or "enum". Clients throw away a result that misses its schema,
 * unless it is an error. */
static const Json *fit_output_schema(const Call *call, const Json *result, JsonDoc *doc) {
    SCOPED(Buf) why = {0};
    SCOPED(Buf) words = {0};
    SCOPED(Buf) text = {0};
    const Json *structured = json_get(result, "structuredContent");
    if (call->method || !call->tool || !call->tool->output || !structured ||
        json_is_true(json_get(result, "isError")) ||
        schema_check(call->tool->output, structured, &why))
        return result;
    buf_puts(&words, "The call succeeded, so do not repeat it. With a secret masked, its result no "
                     "longer fits the tool's outputSchema. Here it is as text:\n");
    buf_put(&words, json_raw(structured));
    buf_puts(&text, "{\"isError\":true,\"content\":[{\"type\":\"text\"");
    json_add_string(&text, "text", buf_str(&words));
    buf_putc(&text, '}');
    JSON_EACH (item, json_get(result, "content"))
        json_add_spliced(&text, json_raw(item));
    buf_putc(&text, ']');
    json_add_raw(&text, "_meta", json_raw(json_get(result, "_meta")));
    buf_putc(&text, '}');
    return json_parse_copy(doc, buf_str(&text), IGNORE_ERROR) ?: result;
}

/* For later calls that repeat this one. */
static void remember_outcome(Call *call, Status status, const Json *result) {
    if (status != STATUS_TOOL_ERROR || !call->refusals.count) /* or an approval may mend it */
        backoff_note_end(call, status);
    idempotency_note_end(call, status, result);
}

/* A legacy agent that asked for a task gets one even if its call ends before it is sent. */
static void conclude(Call *call, Status status, const Json *result) {
    task_begin_if_due(call);
    call->outcome = status;
    record_end(call, status, result);
}

static Step finish(Call *call, Status status, const Json *result, bool own) {
    SCOPED(JsonDoc) masked = {0};
    SCOPED(JsonDoc) refitted = {0};
    const Json *given = result;
    if (result && !(result = without_secrets(call, result, &masked)))
        return fail_unmaskable(call);
    if (result != given)
        result = fit_output_schema(call, result, &refitted);
    call->masked += mask_text_in_place(broker.masker, &call->refusals.words);
    mask_text_in_place(broker.masker, &call->refusals.elements);
    conclude(call, status, result);
    remember_outcome(call, status, result);
    Buf *out = open_reply(call, "result");
    add_result(call, result, out);
    add_meta(call, status, result, own, out);
    return close_reply(call, out);
}

Step call_finish(Call *call, Status status, const Json *result) {
    return call->explain ? finish_explaining(call, NULL) : finish(call, status, result, false);
}

Step call_finish_text(Call *call, Status status, Str result) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *root = json_parse_deep(&doc, result, 2 * JSON_MAX_DEPTH, &error);
    if (!root)
        root = must((void *)json_parse(
            &doc,
            str("{\"isError\":true,\"content\":[{\"type\":\"text\",\"text\":\"The result is too "
                "large to pass on. Ask for less.\"}]}"),
            &error));
    return finish(call, json_get(root, "isError") && status == STATUS_OK ? STATUS_FAILED : status,
                  root, call->command || status != STATUS_OK);
}

const char *result_sent_words(const Call *call) {
    if (!call->sent)
        return "The call was not sent.";
    return call->may_write ? "The call was sent, so side effects may have happened."
                           : "The call was sent. The tool is marked read-only, but side effects "
                             "may have happened.";
}

Step call_finish_error(Call *call, const Json *error) {
    int code = (int)MAX(MIN(json_double(json_get(error, "code"), RPC_INTERNAL_ERROR), INT32_MAX),
                        INT32_MIN);
    SCOPED(Buf) scratch = {0};
    SCOPED(JsonDoc) masked = {0};
    if (!(error = without_secrets(call, error, &masked)))
        return fail_unmaskable(call);
    conclude(call, STATUS_FAILED, error);
    remember_outcome(call, STATUS_FAILED, NULL);
    Buf *out = open_reply(call, "error");
    buf_printf(out, "\"code\":%d",
               call->stateless && code == RPC_RESOURCE_NOT_FOUND ? RPC_INVALID_PARAMS : code);
    json_add_string(out, "message", json_string(json_get(error, "message"), &scratch));
    json_add_raw(out, "data", json_raw(json_get(error, "data")));
    return close_reply(call, out);
}

/* Only tools have results that can fail. */
static Step fail_as_error(Call *call, Status status, Str words, Str result) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    int usual = status == STATUS_INVALID_ARGUMENTS ? RPC_INVALID_PARAMS : RPC_INTERNAL_ERROR;
    conclude(call, status, json_parse(&doc, result, &error));
    remember_outcome(call, status, NULL);
    Buf *out = open_reply(call, "error");
    buf_printf(out, "\"code\":%d", call->error_code ? call->error_code : usual);
    json_add_string(out, "message", words);
    json_open(out, "data", '{');
    json_add_raw(out, "uri", json_raw(json_get(call->arguments, "uri")));
    add_status(call, status, out);
    buf_putc(out, '}');
    return close_reply(call, out);
}

Step call_fail(Call *call, Status status, const char *format, ...) {
    SCOPED(Buf) words = {0};
    SCOPED(Buf) result = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&words, format, args);
    va_end(args);
    if (call->explain)
        return finish_explaining(call, buf_text(&words));
    call->masked += mask_text_in_place(broker.masker, &words);
    buf_printf(&words, "\n%s", result_sent_words(call));
    buf_puts(&result, "{\"isError\":true");
    result_add_text(&result, buf_str(&words));
    call_add_refused(call, status, &result);
    buf_putc(&result, '}');
    if (call->method)
        return fail_as_error(call, status, buf_str(&words), buf_str(&result));
    return call_finish_text(call, status, buf_str(&result));
}

Step call_finish_asking(Call *call, Str members) {
    conclude(call, STATUS_NEEDS_APPROVAL, NULL);
    remember_outcome(call, STATUS_NEEDS_APPROVAL, NULL);
    Buf *out = open_reply(call, "result");
    json_add_spliced(out, members);
    return close_reply(call, out);
}
