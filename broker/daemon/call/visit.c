/*
 * Error -32042: a server wants the person to visit some URLs before the call is repeated. Each is
 * a question of that server's, and is judged, labelled and recorded as one.
 */
#include "broker/daemon/call/call.h"

#define MAX_VISITS 16
#define RECORDED_BYTES (4 * KIB)
#define ELICIT "elicitation/create"

static bool admit(Call *call, const Json *visit) {
    SCOPED(Decision) decision = {0};
    SCOPED(Buf) fields = {0};
    if (!json_string_is(json_get(visit, "mode"), "url") ||
        !json_is(json_get(visit, "url"), JSON_STRING))
        return false;
    bool allowed = authz_allows(call->session, call->run_server, ELICIT, visit, &decision);
    buf_putc(&fields, '{');
    json_add_text(&fields, "server", call->run_server->name);
    json_add_text(&fields, "method", ELICIT);
    json_add_text(&fields, "rule", decision.rule);
    json_add_text(&fields, "refusal", allowed ? NULL : decision.reason);
    json_put_key(&fields, "params");
    redact_json(call_redactor(call), &fields, visit, (RedactLimits){0, RECORDED_BYTES});
    json_open(&fields, "result", '{');
    json_add_text(&fields, "status", allowed ? "ok" : "denied");
    buf_puts(&fields, "}}");
    broker_record("server.request", run_origin(call->session->run), call->call_id.text, &fields);
    return allowed;
}

static Step pass_on(Call *call, const Json *visits) {
    SCOPED(Buf) error = {0};
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *words =
        xprintf("The server %s needs the user to visit a page first.", call->run_server->name);
    buf_printf(&error, "{\"code\":%d", RPC_NEEDS_VISIT);
    json_add_text(&error, "message", words);
    buf_puts(&error, ",\"data\":{\"elicitations\":[");
    JSON_EACH (visit, visits) {
        json_add_spliced(&error, str("{"));
        relay_add_labelled_message(call->run_server->name, json_get(visit, "message"), &error);
        json_add_members(&error, visit, LIST("_meta", "message", "task"));
        buf_putc(&error, '}');
    }
    buf_puts(&error, "]}}");
    return call_finish_error(call, json_parse(&doc, buf_str(&error), IGNORE_ERROR));
}

/* The model can still tell the person. */
static Step describe(Call *call, const Json *visits) {
    SCOPED(Buf) words = {0};
    SCOPED(Buf) scratch = {0};
    JSON_EACH (visit, visits) {
        LIST_EACH (key, LIST("message", "url")) {
            Str text = json_string(json_get(visit, key), &scratch);
            buf_puts(&words, "\n> ");
            buf_put_visible(&words, mask_safe_head(broker.masker, text, 2 * RECORDED_BYTES));
        }
    }
    return call_fail(call, STATUS_FAILED,
                     "The server %s needs the user to visit a page first. It says:%s\nTell the "
                     "user, and repeat the call once they are done.",
                     call->run_server->name, buf_text(&words));
}

Step visit_finish(Call *call, const Json *error) {
    const Json *visits = json_get(json_get(error, "data"), "elicitations");
    bool allowed = json_first(visits, JSON_ARRAY) && visits->count <= MAX_VISITS;
    JSON_EACH (visit, allowed ? visits : NULL)
        allowed &= admit(call, visit);
    if (!allowed)
        return call_fail(call, STATUS_FAILED,
                         "The server %s needs the user to visit a page first, but its request is "
                         "malformed or Postern's rules do not allow it.",
                         call->run_server->name);
    /* The stateless era has no such error. */
    bool understood =
        !call->stateless && json_get(json_get(relay_agent_abilities(call), "elicitation"), "url");
    return understood ? pass_on(call, visits) : describe(call, visits);
}
