/* What a call leaves in the audit log. */
#include "broker/daemon/call/call.h"
#include "broker/daemon/call/end_record.h"

#include <assert.h>

#define ARGUMENT_STRING_BYTES (16 * KIB)
#define ARGUMENT_BYTES (256 * KIB)
#define CODE_STRING_BYTES (256 * KIB)
#define CODE_BYTES (4 * MIB)
#define CUT_RECEIPT_STRING_BYTES (16 * KIB)
#define SUMMARY_BYTES 200
#define LABEL_BYTES 1024
#define USUAL_RECORD_BYTES 1000
#define BEGIN_WAIT_MS 10000

const Redactor *call_redactor(Call *call) {
    if (!call->redactor) {
        call->redactor = redactor_new(broker.redactor);
        if (call->arguments)
            redactor_learn(call->redactor, call->arguments);
    }
    return call->redactor;
}

/* What was done takes broker.redactor: with the call's, {"path": P, "token": P} would hide P. */
static void put_redacted(const Redactor *redactor, Buf *out, Str text, size_t max) {
    SCOPED(Buf) scratch = {0};
    json_put_string(out, redacted_head(redactor, text, max, &scratch));
}

static void add_redacted(const Redactor *redactor, Buf *out, const char *key, Str text,
                         size_t max) {
    if (text.len == 0)
        return;
    json_put_key(out, key);
    put_redacted(redactor, out, text, max);
}

static void add_observed(Buf *out, Str text) {
    SCOPED(JsonDoc) doc = {0};
    const Json *list = json_parse(&doc, text, IGNORE_ERROR);
    if (!list)
        return;
    json_put_key(out, "observed");
    redact_json(broker.redactor, out, list,
                (RedactLimits){ARGUMENT_STRING_BYTES, ARGUMENT_BYTES, ARGUMENT_BYTES});
}

static void add_permission(Call *call, Buf *out) {
    const Decision *decision = &call->pass.authz.decision;
    const CallApproval *approval = &call->approval;
    bool decided = call->pass.authz.state == AUTHZ_DECIDED;
    bool by_person = decided && approval->approver && decision->effect != EFFECT_DENY;
    bool allowed = decided && (decision->effect == EFFECT_ALLOW ||
                               (decision->effect == EFFECT_ASK && approval_is_given(call)));
    json_open(out, "permission_check", '{');
    json_add_bool(out, "tool_allowed", allowed || (decided && decision->about_data));
    json_add_bool(out, "data_allowed", allowed);
    json_add_text(out, "decided_by",
                  by_person ? "person"
                  : decided ? decision->decided_by
                            : call->refused_by);
    if (decided)
        add_redacted(broker.redactor, out, "rule", str(decision->rule), ARGUMENT_STRING_BYTES);
    json_add_text(out, "rule_id", decided ? decision->rule_id : NULL);
    if (decided && decision->observed.len)
        add_observed(out, buf_str(&decision->observed));
    if (decided && !allowed && call->pass.authz.proposal &&
        streq(decision->decided_by, "unmatched"))
        add_redacted(broker.redactor, out, "proposal", str(call->pass.authz.proposal),
                     ARGUMENT_STRING_BYTES);
    json_add_text(out, "approval", approval->id);
    if (by_person) {
        json_add_text(out, "approver", approval->approver);
        json_add_text(out, "via", approval->via);
        json_add_text(out, "grant_id", approval->grant_id);
    } else if (decided && decision->grant_id) {
        json_add_text(out, "approver", decision->approver);
        json_add_text(out, "via", "grant");
        json_add_text(out, "grant_id", decision->grant_id);
    }
    buf_putc(out, '}');
}

static const char *effect_type(const Call *call) {
    const Decision *decision = &call->pass.authz.decision;
    if (!call->may_write)
        return "none";
    if (decision->deletion && (decision->targets.count || !call->target))
        return "file_delete";
    if (!call->target && !call->hook.file_tool)
        return "command";
    return decision->targets.count ? "file_write" : "external";
}

static void add_side_effect(Call *call, Buf *out, bool happens) {
    const char *type = effect_type(call);
    json_open(out, "side_effect", '{');
    json_add_text(out, "type", happens ? type : "none");
    if (!happens && call->may_write)
        json_add_text(out, "intended", type);
    if (happens && streq(type, "command"))
        json_add_text(out, "files", call->changes ? "recorded" : "unknown");
    if (call->changes)
        json_add_number(out, "changed", call->changes);
    json_open(out, "target", '[');
    VEC_EACH (path, &call->pass.authz.decision.targets) {
        json_put_comma(out);
        put_redacted(broker.redactor, out, str(*path), strlen(*path));
    }
    buf_putc(out, ']');
    json_add_spliced(out, buf_str(&call->effects));
    buf_putc(out, '}');
}

/* A command, and what a shell is told, is whole in its record. No amount of stdin pushes it out. */
static RedactLimits argument_limits(const Call *call) {
    if (call->command && manage_job_takes_base64(call))
        return (RedactLimits){LABEL_BYTES, ARGUMENT_BYTES, ARGUMENT_BYTES};
    if (command_is_code(call))
        return (RedactLimits){CODE_STRING_BYTES, CODE_BYTES, CODE_BYTES};
    return (RedactLimits){ARGUMENT_STRING_BYTES, ARGUMENT_BYTES, ARGUMENT_BYTES};
}

static void open_fields(Call *call, Buf *out) {
    SCOPED(Buf) scratch = {0};
    buf_reserve(out, USUAL_RECORD_BYTES);
    buf_putc(out, '{');
    add_redacted(broker.redactor, out, "client_type", str(call->session->client), LABEL_BYTES);
    const Run *run = call->session->run;
    Str intent = run->fixed_intent ? str(run->fixed_intent)
                                   : json_string(json_get(call->meta, "postern/intent"), &scratch);
    add_redacted(call_redactor(call), out, "intent", intent.len ? intent : str(run->intent),
                 INTENT_BYTES);
    trace_context_read(&call->trace, json_string(json_get(call->meta, "traceparent"), &scratch));
    if (call->trace.trace_id[0]) {
        json_add_text(out, "trace_id", call->trace.trace_id);
        json_add_text(out, "parent_span_id", call->trace.parent_id);
    }
    if (session_is_inner(call->session))
        json_add_text(out, "parent_call_id", call->session->parent_call_id.text);
    json_add_text(out, "server", call_server(call));
    if (call->tool) {
        json_add_text(out, "tool_name", call->tool->name);
        json_add_text(out, "tool_hash", call->method ? NULL : call->tool->hash.hex);
    } else {
        add_redacted(broker.redactor, out, "tool_name", str(call->name), LABEL_BYTES);
    }
    json_add_text(out, "view_hash", call->view_hash.hex);
    json_add_text(out, "call_hash",
                  call->begin != BEGIN_UNWRITTEN && call->tool && !call->tool->idempotent_hint
                      ? call_hash(call)
                      : NULL);
    json_put_key(out, "tool_args");
    RedactLimits limits = argument_limits(call);
    if (call->arguments)
        redact_json(broker.redactor, out, call->arguments, limits);
    else
        buf_puts(out, "{}");
    json_add_number(out, "attempt", MAX(call->attempts, 1));
    add_permission(call, out);
}

static Message_record record_of(const Call *call, const char *event, const Buf *fields) {
    return (Message_record){.event = event,
                            .caller = call->session->run->caller.user,
                            .run = call->session->run->id,
                            .call_id = call->call_id.text,
                            .fields = buf_str(fields)};
}

static Step refuse_unrecorded(Call *call, const char *problem) {
    return call_fail(call, STATUS_FAILED,
                     "Postern cannot write its audit log, and makes no call unrecorded. Tell the "
                     "user: %s.",
                     problem);
}

/* A restart of auditd is waited for. What auditd has found wrong will not pass so soon. */
Step record_possible(Call *call) {
    const Health *trouble = store_trouble(broker.store);
    if (!trouble || call->explain)
        return STEP_GO;
    if (trouble->state == HEALTH_SLOW && !call_waited(call, BEGIN_WAIT_MS))
        return STEP_WAIT;
    return refuse_unrecorded(call, health_words(trouble).text);
}

static void on_begin_synced(void *context, const char *problem) {
    Call *call = context;
    call->pass.store_wait = NULL;
    assert(call->begin == BEGIN_WRITTEN);
    if (!problem)
        call->begin = BEGIN_ON_DISK;
    if (problem)
        refuse_unrecorded(call, problem);
    else
        call_advance(call);
}

Step record_begin(Call *call) {
    if (call->begin == BEGIN_ON_DISK)
        return STEP_GO;
    if (!call->may_write)
        return record_possible(call);
    if (call->begin == BEGIN_UNWRITTEN) {
        SCOPED(Buf) fields = {0};
        call->begin = BEGIN_WRITTEN;
        open_fields(call, &fields);
        add_side_effect(call, &fields, true);
        buf_putc(&fields, '}');
        if (!store_record(broker.store, record_of(call, "call.begin", &fields)))
            return refuse_unrecorded(call, "the record is too large");
        idempotency_mark(call);
    }
    if (!call->pass.store_wait)
        call->pass.store_wait = store_sync(broker.store, on_begin_synced, call);
    uint64_t patience =
        call->timeouts.call ? MIN(call->timeouts.call, BEGIN_WAIT_MS) : BEGIN_WAIT_MS;
    return call_waited(call, patience)
               ? refuse_unrecorded(call, health_words(&health_unanswered).text)
               : STEP_WAIT;
}

static void add_summary(Call *call, Buf *out, const Json *result) {
    SCOPED(Buf) scratch = {0};
    Str text = json_raw(
        json_get(result, "structuredContent") ? json_get(result, "structuredContent") : result);
    JSON_EACH (item, json_get(result, "content")) {
        if (json_get(item, "text")) {
            size_t needed = SUMMARY_BYTES + redact_reach(call_redactor(call));
            text = json_string_start(json_get(item, "text"), needed, &scratch);
            break;
        }
    }
    json_put_key(out, "output_summary");
    put_redacted(call_redactor(call), out, text, SUMMARY_BYTES);
}

static void add_duration(Buf *out, uint64_t us) {
    json_add_number(out, "duration_ms", us / 1000);
    buf_putc(out, '.');
    for (unsigned unit = 100; unit > 0; unit /= 10)
        buf_putc(out, (char)('0' + us / unit % 10));
}

void record_end(Call *call, Status status, const Json *result) {
    SCOPED(Buf) fields = {0};
    SCOPED(Buf) receipt = {0};
    size_t receipt_bytes = broker.config->limits.receipt_bytes;
    progress_count_wait(call, false);
    uint64_t took_us = clock_us() - call->started_us;
    bool is_cut = json_raw(result).len > receipt_bytes;
    RedactLimits limits = {is_cut ? CUT_RECEIPT_STRING_BYTES : 0, receipt_bytes, .unhashed = true};
    if (result && call->sent)
        attachments_save_binaries(call, result, is_cut);
    if (result && receipt_bytes)
        redact_json(call_redactor(call), &receipt, result, limits);

    open_fields(call, &fields);
    json_open(&fields, "result", '{');
    json_add_text(&fields, "status", status_names[status]);
    json_add_bool(&fields, "sent", call->sent);
    json_add_text(&fields, "timeout", status == STATUS_TIMEOUT ? call->timeout_layer : NULL);
    add_duration(&fields, took_us);
    if (call->progress.waited_us)
        json_add_number(&fields, "waited_ms", call->progress.waited_us / 1000);
    add_summary(call, &fields, result);
    json_add_number(&fields, "bytes", json_raw(result).len);
    const size_t hash_at = end_record_add_hash(&fields);
    json_add_spliced(&fields, buf_str(&call->facts));
    if (call->masked)
        json_add_number(&fields, "masked", call->masked);
    if (call->attachments.len)
        buf_printf(&fields, ",\"attachments\":[%s]", call->attachments.data);
    if (call->attachments_lost)
        json_add_number(&fields, "attachments_not_kept", call->attachments_lost);
    buf_putc(&fields, '}');
    add_side_effect(call, &fields, call->sent);
    buf_putc(&fields, '}');
    EndRecord end = {record_of(call, "call", &fields), json_raw(result), fields.data + hash_at};
    end.message.receipt = buf_str(&receipt);
    end_record_write(&end, call->upstream ? call->upstream->stream : NULL);
}
