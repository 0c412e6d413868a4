#include "broker/daemon/call/task.h"

#include "broker/daemon/call/outbound.h"

#define MINUTE_MS ((uint64_t)60 * 1000)
#define USUAL_TTL_MS (60 * MINUTE_MS)
#define MAX_TTL_MS (24 * USUAL_TTL_MS)
/* A task that outlasts its ttl is kept for half of that after its end, up to this. */
#define MAX_GRACE_MS (5 * MINUTE_MS)
#define POLL_INTERVAL_MS 500
#define MAX_MESSAGE_BYTES (4 * KIB)
#define MAX_WAITERS 16
/* Of a run's tasks that have ended. Past these, the oldest are forgotten. */
#define MAX_KEPT 1024
#define MAX_KEPT_BYTES (256 * MIB)

/* A tasks/result that waits for the end. */
typedef struct Waiter {
    AgentSession *session;
    ReplyChannel channel;
    char *id;
} Waiter;

struct Task {
    TAILQ_ENTRY(Task) entry;
    const Run *run;
    bool stateless;
    TaskFacts facts;
    uint64_t asked_ttl_ms;
    Call *call;  /* NULL once it has ended */
    Buf outcome; /* then, the `result` or `error` member of the call's reply */
    VEC(Waiter) waiters;
};

static TAILQ_HEAD(, Task) tasks = TAILQ_HEAD_INITIALIZER(tasks);

static void task_free(Task *task) {
    TAILQ_REMOVE(&tasks, task, entry);
    task_facts_clear(&task->facts);
    buf_clear(&task->outcome);
    vec_clear(&task->waiters);
    free(task);
}

static void extend_ttl(Task *task) {
    uint64_t age = clock_wall_ms() - MIN(clock_wall_ms(), task->facts.created_ms);
    task->facts.ttl_ms = MAX(task->asked_ttl_ms, age + MIN(task->asked_ttl_ms / 2, MAX_GRACE_MS));
}

static void forget_old(const Run *run) {
    size_t count = 0, bytes = 0;
    const uint64_t now = clock_wall_ms();
    TAILQ_EACH_SAFE (task, &tasks, entry) { /* the newest come first */
        if (task->call)
            continue;
        count += task->run == run;
        bytes += task->run == run ? task->outcome.len : 0;
        if (now > task->facts.created_ms + task->facts.ttl_ms ||
            (task->run == run && count > 1 && (count > MAX_KEPT || bytes > MAX_KEPT_BYTES)))
            task_free(task);
    }
}

static void add_facts(Task *task, Buf *out) {
    if (task->call)
        extend_ttl(task);
    task_facts_add(out, &task->facts, task->stateless);
}

static void announce(Task *task, AgentSession *session) {
    if (task->stateless || session_is_behind(session))
        return;
    Buf *out = session_output(session, MAIN_CHANNEL);
    rpc_open_request(out, (Str){0}, "notifications/tasks/status");
    add_facts(task, out);
    rpc_close(out);
}

bool task_is_welcome(const Call *call) {
    if (call->method || !call->session->is_agent || !broker.config->servers.count)
        return false;
    return call->stateless ? mcp_extension(relay_agent_abilities(call), MCP_TASKS) != NULL
                           : json_is(json_get(call->params, "task"), JSON_OBJECT);
}

static void begin(Call *call) {
    double ttl = json_double(json_get(json_get(call->params, "task"), "ttl"), 0);
    Task *task = call->task = NEW(Task);
    *task = (Task){.run = call->session->run,
                   .stateless = call->stateless,
                   .asked_ttl_ms =
                       call->stateless || ttl < 1 ? USUAL_TTL_MS : (uint64_t)MIN(ttl, MAX_TTL_MS),
                   .call = call};
    task_facts_init(&task->facts);
    task->facts.poll_ms = POLL_INTERVAL_MS;
    forget_old(task->run);
    TAILQ_INSERT_HEAD(&tasks, task, entry);
    json_add_text(&call->facts, "task", task->facts.id);

    Buf *out = session_output(call->session, call->channel);
    rpc_open_result(out, json_raw(call->id));
    if (call->stateless)
        json_add_text(out, "resultType", "task");
    else
        json_open(out, "task", '{');
    add_facts(task, out);
    buf_puts(out, call->stateless ? "" : "}");
    rpc_close(out);
    call->channel = MAIN_CHANNEL;
    if (call->stateless) /* that era has no progress for tasks */
        progress_clear(&call->progress);
}

void task_begin_if_due(Call *call) {
    if ((call->server_has_task || !call->stateless) && !call->task && !call->unanswered &&
        !relay_is_parked(call) && task_is_welcome(call))
        begin(call);
}

static bool set_message(Task *task, Str words) {
    SCOPED(Buf) masked = {0};
    if (mask_text(broker.masker, &masked, words))
        words = buf_str(&masked);
    words = str_head(words, MAX_MESSAGE_BYTES);
    if (str_equal(words, str(task->facts.message)))
        return false;
    task_facts_clear(&task->facts);
    task->facts.message = words.len ? str_dup(words) : NULL;
    task_facts_enter(&task->facts, task->facts.status);
    return true;
}

void task_on_server_state(void *context, const Json *state) {
    Call *call = context;
    SCOPED(Buf) scratch = {0};
    Str words = json_string(json_get(state, "statusMessage"), &scratch);
    Digest said = digest_of(words);
    /* News counts as progress, but does not begin a limit that a quiet task would not have. */
    if (!streq(said.hex, call->server_task_words.hex) && call->due_ms[DEADLINE_IDLE])
        call_prolong(call);
    call->server_task_words = said;
    call->server_has_task = true;
    task_begin_if_due(call);
    if (call->task && set_message(call->task, words))
        announce(call->task, call->session);
}

void task_note_questions(Call *call) {
    const TaskStatus status = call->relay.open.count ? TASK_INPUT_REQUIRED : TASK_WORKING;
    if (!call->task || call->task->facts.status == status)
        return;
    task_facts_enter(&call->task->facts, status);
    announce(call->task, call->session);
}

void task_add_relation(const Call *call, Buf *out) {
    if (call->task && !call->stateless)
        task_facts_add_relation(out, &call->task->facts);
}

static void put_outcome(const Task *task, AgentSession *session, ReplyChannel channel, Str id) {
    Buf *out = session_output(session, channel);
    rpc_open(out, id);
    json_add_spliced(out, buf_str(&task->outcome));
    buf_puts(out, "}\n");
}

static TaskStatus status_at_end(const Call *call) {
    if (call->outcome == STATUS_CANCELLED)
        return TASK_CANCELLED;
    /* The stateless era keeps `failed` for an error of JSON-RPC. */
    bool is_error = starts_with(buf_text(&call->held_reply), "\"error\"");
    return is_error || (!call->stateless && call->outcome != STATUS_OK) ? TASK_FAILED
                                                                        : TASK_COMPLETED;
}

/* What the server said of its work no longer holds if Postern ended it. */
static void say_why(Task *task, const Call *call) {
    AUTO_FREE char *words = xprintf("The call ended as `%s`.", status_names[call->outcome]);
    if (call->outcome != STATUS_OK && call->outcome != STATUS_TOOL_ERROR)
        set_message(task, str(words));
}

static void end(Task *task, bool has_reply) {
    Call *call = steal(&task->call);
    call->task = NULL;
    task_facts_enter(&task->facts, has_reply ? status_at_end(call) : TASK_CANCELLED);
    extend_ttl(task);
    if (has_reply) {
        task->outcome = call->held_reply;
        call->held_reply = (Buf){0};
        buf_resize(&task->outcome, task->outcome.len - strlen("}\n"));
        say_why(task, call);
    } else {
        buf_printf(&task->outcome,
                   "\"error\":{\"code\":%d,\"message\":\"The task was cancelled.\"}",
                   RPC_INTERNAL_ERROR);
        set_message(task, str("The task was cancelled."));
    }
    announce(task, call->session);
    VEC_EACH (waiter, &task->waiters) {
        put_outcome(task, waiter->session, waiter->channel, str(waiter->id));
        free(waiter->id);
    }
    vec_clear(&task->waiters);
}

void task_finish(Call *call) {
    if (call->task)
        end(call->task, call->held_reply.len && !call->unanswered);
}

/* ---- The agent's requests ---- */

static Buf *open_result(AgentSession *session, ReplyChannel channel, const Rpc *rpc,
                        bool stateless) {
    Buf *out = session_output(session, channel);
    rpc_open_result(out, json_raw(rpc->id));
    json_add_text(out, "resultType", stateless ? "complete" : NULL);
    return out;
}

static void get(Task *task, AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    Buf *out = open_result(session, channel, rpc, task->stateless);
    const TaskStatus status = task->facts.status;
    add_facts(task, out);
    if (task->stateless && status == TASK_INPUT_REQUIRED) {
        relay_add_input_requests(task->call, out);
        outbound_close(session, task->call, NULL, out);
        return;
    }
    if (task->stateless && (status == TASK_COMPLETED || status == TASK_FAILED))
        json_add_spliced(out, buf_str(&task->outcome));
    rpc_close(out);
}

static void await_result(Task *task, AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    if (!task->call) {
        put_outcome(task, session, channel, json_raw(rpc->id));
        return;
    }
    if (task->waiters.count == MAX_WAITERS) { /* over HTTP, those may have gone without a word */
        Waiter *oldest = task->waiters.data;
        rpc_put_error(session_output(oldest->session, oldest->channel), str(oldest->id),
                      RPC_INVALID_REQUEST, "newer requests wait for this result", (Str){0});
        free(oldest->id);
        vec_remove(&task->waiters, 0);
    }
    vec_push(&task->waiters, (Waiter){session, channel, str_dup(json_raw(rpc->id))});
    if (task->call->session != session)
        return;
    task->call->channel = channel;
    relay_send_waiting(task->call);
}

static void cancel(Task *task, AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    Call *call = task->call;
    if (!call && !task->stateless) {
        session_refuse_params(session, channel, rpc,
                              "the task has ended, so it cannot be cancelled");
        return;
    }
    if (call) {
        call->unanswered = true;
        end(task, false);
        call_cancel(call, "the agent cancelled its task");
    }
    Buf *out = open_result(session, channel, rpc, task->stateless);
    if (!task->stateless)
        add_facts(task, out);
    rpc_close(out);
}

static void update(Task *task, AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    rpc_close(open_result(session, channel, rpc, true));
    if (task->call && task->call->relay.open.count)
        relay_take_answers(task->call, json_get(rpc->params, "inputResponses"));
}

static void list(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    Buf *out = open_result(session, channel, rpc, false);
    json_open(out, "tasks", '[');
    TAILQ_EACH_SAFE (task, &tasks, entry) {
        if (task->run != session->run || task->stateless)
            continue;
        json_add_spliced(out, str("{"));
        add_facts(task, out);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
    rpc_close(out);
}

bool tasks_refuse_undeclared(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    const Json *meta = json_get(rpc->params, "_meta");
    if (mcp_extension(json_get(meta, MCP_META "clientCapabilities"), MCP_TASKS))
        return false;
    rpc_put_error(session_output(session, channel), json_raw(rpc->id), RPC_MISSING_CAPABILITY,
                  "Missing required client capability",
                  str("{\"requiredCapabilities\":{\"extensions\":{\"" MCP_TASKS "\":{}}}}"));
    return true;
}

bool tasks_take_request(AgentSession *session, ReplyChannel channel, const Rpc *rpc,
                        bool stateless) {
    void (*const take)(Task *, AgentSession *, ReplyChannel, const Rpc *) =
        rpc_is(rpc, "tasks/get")                    ? get
        : rpc_is(rpc, "tasks/cancel")               ? cancel
        : rpc_is(rpc, "tasks/update") && stateless  ? update
        : rpc_is(rpc, "tasks/result") && !stateless ? await_result
                                                    : NULL;
    if (!session->is_agent || (!take && (stateless || !rpc_is(rpc, "tasks/list"))))
        return false;
    if (stateless && tasks_refuse_undeclared(session, channel, rpc))
        return true;
    forget_old(session->run);
    if (!take) {
        list(session, channel, rpc);
        return true;
    }
    const Json *id = json_get(rpc->params, "taskId");
    TAILQ_EACH_SAFE (task, &tasks, entry) {
        if (task->run == session->run && task->stateless == stateless &&
            json_string_is(id, task->facts.id)) {
            take(task, session, channel, rpc);
            return true;
        }
    }
    session_refuse_params(session, channel, rpc,
                          "this run has no such task. Tasks expire, and end when their run does or "
                          "Postern restarts. Check whether its call took effect before you repeat "
                          "it");
    return true;
}

/* All of that session's, for a NULL `id`. */
static void drop_waiters(Task *task, const AgentSession *session, const Json *id) {
    for (size_t i = task->waiters.count; i-- > 0;) {
        Waiter *waiter = &task->waiters.data[i];
        if (waiter->session == session && (!id || str_equal(str(waiter->id), json_raw(id)))) {
            free(waiter->id);
            vec_remove(&task->waiters, i);
        }
    }
}

void tasks_cancel_wait(const AgentSession *session, const Json *id) {
    TAILQ_EACH_SAFE (task, &tasks, entry)
        drop_waiters(task, session, id);
}

void tasks_leave(const AgentSession *session) {
    TAILQ_EACH_SAFE (task, &tasks, entry) {
        drop_waiters(task, session, NULL);
        if (task->run == session->run && session->run->references == 1)
            task_free(task);
    }
}
