#include "broker/daemon/call/call.h"

#include "broker/daemon/call/task.h"

#include <assert.h>

/* After the agent's input has ended, a call that was sent or waits for a person gets this long. */
#define GRACE_MS 1500
/* How long past its limit a call waits for a long reply that has begun to arrive. */
#define MAX_ARRIVAL_MS 5000
#define ARRIVAL_LOOK_MS 100

static Step explain_or_refuse(Call *call) {
    const Decision *decision = &call->pass.authz.decision;
    if (call->explain)
        return call_finish(call, STATUS_OK, NULL);
    if (decision->effect == EFFECT_DENY)
        return call_fail(call, STATUS_DENIED, "%s", decision->reason);
    return STEP_GO;
}

static Step dispatch(Call *call) {
    if (method_is_list(call->method))
        return route_answer_list(call);
    if (call->method == METHOD_SUBSCRIBE)
        return notifications_watch(call);
    if (call->run_server)
        return send_call(call);
    if (call->hook.file_tool)
        return hook_release_file(call);
    if (call->builtin == BUILTIN_JOB)
        return manage_job_answer(call);
    return call->builtin == BUILTIN_COMMAND ? command_run(call) : gateway_answer(call);
}

static Step (*const stages[])(Call *) = {
    find_tool,            /* in this run's view, and still enabled? */
    record_possible,      /* or no person is asked, and no model */
    find_time_left,       /* timeouts.run */
    find_valid_arguments, /* by the frozen schema */
    authz_decide,         /* hard limits, rules, review, grants */
    explain_or_refuse,
    idempotency_replay, /* an idempotency key's stored result */
    backoff_hold_back,  /* doubt, backoff and the breaker */
    approval_get,       /* a person, where the decision is to ask */
    hook_hold,          /* a hook's command waits for its `postern exec` */
    app_pin_read,       /* what a page of MCP Apps was when first seen */
    send_connect,       /* the live definition is the frozen one */
    record_begin,       /* on disk first, if it may write */
    dispatch,
};

void call_enter(Call *call, CallState next) {
    static const bool legal[CALL_STATES][CALL_STATES] = {
        [CALL_CHECKING] =
            {[CALL_CHECKING] = true, [CALL_DISPATCHED] = true, [CALL_REPLYING] = true},
        [CALL_DISPATCHED] =
            {[CALL_CHECKING] = true, [CALL_STOPPING] = true, [CALL_REPLYING] = true},
        [CALL_STOPPING] = {[CALL_REPLYING] = true},
    };
    assert(legal[call->state][next]);
    call->state = next;
}

static bool has_left(const Call *call) {
    return call->state != CALL_CHECKING;
}

/* Sets a deadline this far from now; 0 lifts it. */
static void call_limit(Call *call, Deadline deadline, uint64_t ms) {
    call->due_ms[deadline] = ms ? clock_ms() + ms : 0;
}

/* By the timer and not the clock, since only the timer lets waiting input go first. */
static bool is_due(const Call *call, Deadline deadline) {
    return call->due_ms[deadline] && call->fired_ms >= call->due_ms[deadline];
}

bool call_waited(Call *call, uint64_t ms) {
    if (!call->due_ms[DEADLINE_STAGE])
        call_limit(call, DEADLINE_STAGE, MAX(ms, 1));
    return is_due(call, DEADLINE_STAGE);
}

static void arm(Call *call) {
    uint64_t due = 0, now = clock_ms();
    bool unattended =
        call->session->input_ended && (!call->session->batch || call->due_ms[DEADLINE_INPUT]);
    if (unattended && call->state != CALL_STOPPING && !call->due_ms[DEADLINE_GRACE] &&
        (has_left(call) || call->approval.asking != ASKING_NOBODY))
        call_limit(call, DEADLINE_GRACE, GRACE_MS);
    for (Deadline each = 0; each < DEADLINES; each++)
        if (call->due_ms[each] && (!due || call->due_ms[each] < due))
            due = call->due_ms[each];
    if (due && (due != call->armed_ms || !timer_running(call->timer)))
        timer_start(call->timer, due > now ? due - now : 1);
    call->armed_ms = due;
}

void call_rewind(Call *call) {
    Pass *pass = &call->pass;
    call_enter(call, CALL_CHECKING);
    memset(call->due_ms, 0, PASS_DEADLINES * sizeof(call->due_ms[0]));
    call->clock_stopped = false;
    store_cancel(&pass->store_wait);
    /* The supervisor judges a command again itself, when its ticket is used. */
    if (!call->command)
        authz_clear(&pass->authz);
    *pass = (Pass){.generation = broker.generation, .authz = pass->authz};
}

void call_advance(Call *call) {
    if (call->state == CALL_REPLYING) {
        if (relay_is_parked(call) && call->session->input_ended)
            call_free(call);
        return;
    }
    if (call->pass.generation != broker.generation && !has_left(call))
        call_rewind(call);
    for (;;) {
        Step step = stages[call->pass.stage](call);
        if (step == STEP_ENDED)
            return;
        if (step == STEP_WAIT)
            break;
        call->due_ms[DEADLINE_STAGE] = 0;
        call->pass.stage++;
        if (step == STEP_AGAIN) {
            call_rewind(call);
        } else if (call->pass.stage == COUNT(stages) - 1) {
            call_enter(call, CALL_DISPATCHED);
            task_begin_if_due(call);
        }
    }
    arm(call);
}

void call_note_sending(Call *call) {
    call->attempts++;
    call_limit(call, DEADLINE_CALL, call->timeouts.call);
    if (call->timeouts.idle_from_start)
        call_limit(call, DEADLINE_IDLE, call->timeouts.idle);
}

void call_stop_clock(Call *call, bool stopped) {
    const uint64_t due = call->due_ms[DEADLINE_CALL], now = clock_ms();
    if (stopped == call->clock_stopped || call->due_ms[DEADLINE_INPUT])
        return;
    call->clock_stopped = stopped;
    if (stopped)
        call->clock_left_ms = !due ? 0 : due > now ? due - now : 1;
    call_limit(call, DEADLINE_CALL, stopped ? 0 : call->clock_left_ms);
    call_limit(call, DEADLINE_IDLE,
               stopped || !call->timeouts.idle_from_start ? 0 : call->timeouts.idle);
    arm(call);
}

void call_prolong(Call *call) {
    if (!call->due_ms[DEADLINE_INPUT] && !call->clock_stopped)
        call_limit(call, DEADLINE_IDLE, call->timeouts.idle);
    arm(call);
}

void call_await_input(Call *call, bool waiting) {
    call_stop_clock(call, false);
    uint64_t due = call->due_ms[DEADLINE_CALL], now = clock_ms();
    if (waiting && !call->due_ms[DEADLINE_INPUT]) {
        call->relay.left_ms = !due ? 0 : due > now ? due - now : 1;
        call->due_ms[DEADLINE_CALL] = call->due_ms[DEADLINE_IDLE] = 0;
        call_limit(call, DEADLINE_INPUT, call->timeouts.approval);
    } else if (!waiting && call->due_ms[DEADLINE_INPUT]) {
        call->due_ms[DEADLINE_INPUT] = 0;
        call_limit(call, DEADLINE_CALL, call->relay.left_ms);
        if (call->timeouts.idle_from_start)
            call_limit(call, DEADLINE_IDLE, call->timeouts.idle);
    }
    arm(call);
}

static Step stop(Call *call, Status status, const char *words) {
    if (call->state == CALL_STOPPING)
        return STEP_ENDED;
    memset(call->due_ms, 0, sizeof(call->due_ms));
    if (call->command && command_stop(call, status, words)) {
        call_enter(call, CALL_STOPPING);
        call_advance(call);
        return STEP_ENDED;
    }
    call->sent |= call->request != NULL;
    request_cancel(&call->request, call->timeout_layer ? "it timed out" : "it was cancelled",
                   run_origin(call->session->run), call->call_id.text);
    return call_fail(call, status, "%s", words);
}

Step call_time_out(Call *call, const char *layer, uint64_t limit_ms) {
    bool is_run = streq(layer, "run"), has_gone = call->sent || has_left(call);
    const char *advice = "You may try again in a few seconds.";
    if (is_run)
        advice = "The time for this whole task is spent. Do not retry: wrap up now, and report "
                 "what is done and what is left.";
    else if (has_gone && call->may_write)
        advice = "Check whether it took effect before you try again.";
    else if (has_gone)
        advice = "You may retry now, best with a smaller request.";
    AUTO_FREE char *source = call->own_timeout && streq(layer, "call")
                                 ? xstrdup("its own \"timeout\" argument")
                                 : xprintf("timeouts.%s", layer);
    AUTO_FREE char *words =
        xprintf("The %s timeout of %g s (%s) was reached%s. %s", layer, (double)limit_ms / 1000,
                source, has_gone ? ", and the call was cancelled" : "", advice);
    call->timeout_layer = layer;
    if (call->request && !is_run && !call->due_ms[DEADLINE_INPUT]) {
        breaker_note(&call->upstream->breaker, false);
        upstream_check_alive(call->upstream);
    }
    return stop(call, STATUS_TIMEOUT, words);
}

void call_cancel(Call *call, const char *reason) {
    AUTO_FREE char *words = xprintf("The call was cancelled: %s.", reason);
    call->unanswered = true;
    if (call->state != CALL_REPLYING)
        stop(call, STATUS_CANCELLED, words);
    else if (relay_is_parked(call))
        call_free(call);
}

void call_interrupt(Call *call, const char *reason) {
    AUTO_FREE char *words = xprintf("%s before the call had ended.", reason);
    if (relay_is_parked(call))
        call_cancel(call, reason);
    else if (call->state != CALL_REPLYING)
        stop(call, STATUS_CANCELLED, words);
}

static bool reply_may_be_arriving(const Call *call) {
    const Stream *stream = call->request ? call->upstream->stream : NULL;
    return stream && stream_is_receiving(stream);
}

static void on_timer(void *context) {
    Call *call = context;
    if (reply_may_be_arriving(call) && call->arrival_ms < MAX_ARRIVAL_MS) {
        call->arrival_ms += ARRIVAL_LOOK_MS;
        timer_start(call->timer, ARRIVAL_LOOK_MS);
        return;
    }
    call->fired_ms = clock_ms();
    if (is_due(call, DEADLINE_RUN))
        call_time_out(call, "run", call->timeouts.run);
    else if (is_due(call, DEADLINE_CALL))
        call_time_out(call, "call", call->timeouts.call);
    else if (is_due(call, DEADLINE_IDLE))
        call_time_out(call, "idle", call->timeouts.idle);
    else if (is_due(call, DEADLINE_INPUT))
        call_time_out(call, "approval", call->timeouts.approval);
    else if (is_due(call, DEADLINE_GRACE))
        call_interrupt(call, "The agent closed its output");
    else
        call_advance(call);
}

static const char *check_params(const Json *params) {
    const Json *arguments = json_get(params, "arguments");
    if (!json_is(json_get(params, "name"), JSON_STRING))
        return "\"name\" must be a string";
    if (arguments && !json_is(arguments, JSON_OBJECT) && !json_is(arguments, JSON_NULL))
        return "\"arguments\" must be an object";
    return NULL;
}

Call *call_new(AgentSession *session, ReplyChannel channel, const Rpc *rpc, bool stateless) {
    Call *call = NEW(Call);
    call->session = session;
    call->channel = channel;
    call->method = method_of(rpc);
    call->id = json_keep(&call->id_doc, rpc->id);
    call->params = rpc->params ? json_keep(&call->doc, rpc->params) : NULL;
    call->meta = json_get(call->params, "_meta");
    call->stateless = stateless;
    call->call_id = uuid_new();
    call->started_us = clock_us();
    call->trace = session->trace;
    call->pass.generation = broker.generation;
    call->timeouts = broker.config->timeouts;
    call->timer = timer_new(on_timer, call);
    call->progress.token = json_get(call->meta, "progressToken");
    if (call->method) {
        call->tool = method_tool(call->method);
        call->name = xstrdup(call->tool->name);
        route_take_arguments(call, NULL);
    } else {
        find_take_name(call, call->params);
    }
    /* An index may be twelve times the size of its text. */
    call->bytes = json_raw(call->params).len + call->id->len + call->doc.nodes.count * sizeof(Json);
    TAILQ_INSERT_TAIL(&session->calls, call, entry);
    session->call_count++;
    session->call_bytes += call->bytes;
    return call;
}

void call_start(AgentSession *session, ReplyChannel channel, const Rpc *rpc, bool stateless,
                bool explain) {
    const Json *state = stateless ? json_get(rpc->params, "requestState") : NULL;
    const char *wrong = method_of(rpc) ? NULL : check_params(rpc->params);
    if ((state && relay_resume(session, channel, rpc)) || hook_take_over(session, channel, rpc))
        return;
    if (state && !elicit_knows_state(session, state))
        wrong = "this requestState is unknown, was used, or belongs to another request";
    if (wrong) {
        session_refuse_params(session, channel, rpc, wrong);
        return;
    }
    Call *call = call_new(session, channel, rpc, stateless);
    call->explain = explain;
    session->run->calls += !explain;
    call_advance(call);
}

void call_free(Call *call) {
    AgentSession *session = call->session;
    task_finish(call);
    app_pin_clear(&call->app_pin);
    TAILQ_REMOVE(&session->calls, call, entry);
    session->call_count--;
    session->call_bytes -= call->bytes;
    if (call->listener)
        broker_wake();
    route_clear(call);
    json_doc_clear(&call->relay.token_doc);
    json_doc_clear(&call->arguments_doc);
    store_cancel(&call->pass.store_wait);
    authz_clear(&call->pass.authz);
    approval_clear(call);
    idempotency_clear(call);
    progress_clear(&call->progress);
    command_free(call->command);
    hook_clear(&call->hook);
    pool_release(call->upstream);
    timer_free(call->timer);
    redactor_free(call->redactor);
    refusals_clear(&call->refusals);
    buf_clear(&call->attachments);
    buf_clear(&call->facts);
    buf_clear(&call->effects);
    buf_clear(&call->found);
    buf_clear(&call->held_reply);
    json_doc_clear(&call->id_doc);
    json_doc_clear(&call->doc);
    free(call->name);
    free(call);
    session_note_room(session);
}

const char *call_server(const Call *call) {
    if (call->run_server)
        return call->run_server->name;
    return call->builtin || call->hook.file_tool ? COMMAND_SERVER : NULL;
}

Str call_arguments(const Call *call) {
    return call->arguments ? json_raw(call->arguments) : str("{}");
}

const char *call_hash(Call *call) {
    if (!call->hash.hex[0]) {
        SCOPED(Buf) canonical = {0};
        if (call->arguments)
            json_put_canonical(&canonical, call->arguments);
        else
            buf_puts(&canonical, "{}");
        call->hash = DIGEST_OF(str(call_server(call)), str(call->tool->name), buf_str(&canonical));
    }
    return call->hash.hex;
}
