/*
 * A request that its server has answered with a task. It stays one Request, whose handler gets one
 * reply: the task's outcome. Until then the Request carries one step at a time:
 *
 *     RESTING <--> POLLING --> FETCHING   (legacy era: tasks/result, which also brings questions)
 *     RESTING <--> UPDATING               (stateless era: answers to its questions)
 *
 * The server's id for the task never leaves this file, so no agent can name another's.
 */
#include "broker/daemon/upstream/request.h"

#define MAX_ID_BYTES (4 * KIB)
#define USUAL_INTERVAL_MS 500
#define MIN_INTERVAL_MS 20
#define MAX_INTERVAL_MS 30000
/* A remote task outlasts a connection. This many steps in a row may go unanswered. */
#define MAX_SETBACKS 6
#define FIRST_SETBACK_MS 250

typedef enum TaskStep {
    STEP_RESTING,
    STEP_POLLING,
    STEP_UPDATING,
    STEP_FETCHING,
} TaskStep;

struct ServerTask {
    JsonDoc doc;
    const Json *id;
    uint64_t first_request;
    TaskStep step;
    Timer *timer;
    uint64_t interval_ms;
    unsigned setbacks;
    bool ended;
    Buf answers;   /* that the server has not acknowledged */
    Strings asked; /* a question stays in the task's state for a while after its answer */
};

const Json *server_task_in(const Upstream *upstream, const Reply *reply) {
    const Json *result = reply->kind == REPLY_RESULT ? reply->value : NULL;
    const Json *task = !upstream->stateless ? json_get(result, "task")
                       : json_string_is(json_get(result, "resultType"), "task") ? result
                                                                                : NULL;
    const Json *id = json_get(task, "taskId");
    bool is_result =
        task && !upstream->stateless && json_first(json_get(result, "content"), JSON_ARRAY);
    return json_is(id, JSON_STRING) && id->len <= MAX_ID_BYTES && !is_result ? task : NULL;
}

void server_task_cancel(Upstream *upstream, const Json *id) {
    SCOPED(Buf) params = {0};
    json_add_raw(&params, "taskId", json_raw(id));
    if (upstream->stream)
        request_post(upstream, "tasks/cancel", buf_str(&params));
}

static void send_step(Request *request, TaskStep step) {
    static const char *const methods[] = {[STEP_POLLING] = "tasks/get",
                                          [STEP_UPDATING] = "tasks/update",
                                          [STEP_FETCHING] = "tasks/result"};
    ServerTask *task = request->task;
    SCOPED(Buf) params = {0};
    json_add_raw(&params, "taskId", json_raw(task->id));
    if (step == STEP_UPDATING)
        buf_printf(&params, ",\"inputResponses\":{%s}", task->answers.data);
    task->step = step;
    request_continue(request, methods[step], buf_str(&params));
}

static void on_timer(void *context) {
    Request *request = context;
    ServerTask *task = request->task;
    if (request->answers.len)
        json_add_spliced(&task->answers, buf_str(&request->answers));
    buf_clear(&request->answers);
    send_step(request, task->answers.len ? STEP_UPDATING : STEP_POLLING);
}

static void rest(Request *request, uint64_t ms) {
    request->task->step = STEP_RESTING;
    timer_start(request->task->timer, request->answers.len ? MIN(ms, MIN_INTERVAL_MS) : ms);
}

void server_task_wake(Request *request) {
    if (request->task->step == STEP_RESTING)
        timer_start(request->task->timer, MIN_INTERVAL_MS);
}

static void note_state(Request *request, const Json *state) {
    const Json *interval =
        json_get(state, request->upstream->stateless ? "pollIntervalMs" : "pollInterval");
    double ms = json_double(interval, (double)request->task->interval_ms);
    request->task->interval_ms = (uint64_t)MIN(MAX(ms, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
    request->handler.task(request->handler.context, state);
}

static bool is_working(const Json *state) {
    return json_string_is(json_get(state, "status"), "working");
}

static void adopt(Request *request, const Json *state) {
    ServerTask *task = request->task = NEW(ServerTask);
    task->id = json_keep(&task->doc, json_get(state, "taskId"));
    task->first_request = request->id;
    task->timer = timer_new(on_timer, request);
    task->interval_ms = USUAL_INTERVAL_MS;
    buf_clear(&request->params);
    note_state(request, state);
    rest(request, is_working(state) ? MIN(task->interval_ms, USUAL_INTERVAL_MS) : MIN_INTERVAL_MS);
}

static bool end_with(ServerTask *task, Reply *reply, Reply outcome) {
    task->ended = true;
    outcome.masked = reply->masked;
    *reply = outcome;
    return false;
}

static bool take_state(Request *request, Reply *reply) {
    ServerTask *task = request->task;
    const Json *state = reply->value, *status = json_get(state, "status");
    if (json_string_is(status, "cancelled"))
        return end_with(task, reply,
                        (Reply){REPLY_INVALID, NULL, "it cancelled the task", .cancelled = true});
    if (!json_string_in(status, LIST("working", "input_required", "completed", "failed"))) {
        reply->problem = "its task has no known status";
        return false;
    }
    note_state(request, state);
    if (!request->upstream->stateless) {
        if (is_working(state))
            rest(request, task->interval_ms);
        else
            send_step(request, STEP_FETCHING);
        return true;
    }
    if (json_string_is(status, "completed"))
        return end_with(task, reply, (Reply){REPLY_RESULT, json_get(state, "result")});
    if (json_string_is(status, "failed"))
        return end_with(task, reply,
                        json_is(json_get(state, "error"), JSON_OBJECT)
                            ? (Reply){REPLY_ERROR, json_get(state, "error")}
                            : (Reply){REPLY_INVALID, NULL, "its task failed, and has no error"});
    rest(request, task->interval_ms);
    const char *fault =
        server_requests_follow_task(request, json_get(state, "inputRequests"), &task->asked);
    reply->problem = fault;
    return !fault;
}

/* The work may be going on, or be done, so its outcome is unknown. */
static bool lose(Reply *reply, Error *problem) {
    SCOPED(Buf) why = {0};
    reply_describe(reply, &why);
    error_set(problem, "asked about its task, %s", buf_text(&why));
    *reply = (Reply){REPLY_LOST, NULL, problem->text, .masked = reply->masked};
    return false;
}

bool server_task_take_reply(Request *request, Reply *reply, Error *problem) {
    ServerTask *task = request->task;
    if (!task) {
        const Json *state = server_task_in(request->upstream, reply);
        if (state)
            adopt(request, state);
        return state;
    }
    if (task->step == STEP_RESTING) /* a second reply to the last step */
        return true;
    if (reply->failure && ++task->setbacks <= MAX_SETBACKS) {
        task->step = STEP_RESTING;
        timer_start(task->timer, backoff_ms(FIRST_SETBACK_MS, task->setbacks - 1));
        return true;
    }
    if (reply->failure || (reply->kind == REPLY_ERROR && task->step != STEP_FETCHING))
        return lose(reply, problem);
    task->setbacks = 0;
    task->ended = task->step == STEP_FETCHING;
    if (task->ended || reply->kind != REPLY_RESULT)
        return false;
    if (task->step == STEP_POLLING)
        return take_state(request, reply);
    buf_clear(&task->answers);
    rest(request, MIN_INTERVAL_MS);
    return true;
}

Request *server_task_find(Upstream *upstream, const Json *id) {
    TAILQ_EACH_SAFE (request, &upstream->requests, entry)
        if (id && request->task && json_equal(request->task->id, id))
            return request;
    return NULL;
}

bool server_task_began_as(const ServerTask *task, uint64_t request_id) {
    return task && task->first_request == request_id;
}

bool server_task_is_fetching(const ServerTask *task) {
    return task->step == STEP_FETCHING;
}

void server_task_take_notice(Upstream *upstream, const Json *state) {
    Request *request = server_task_find(upstream, json_get(state, "taskId"));
    if (!request)
        return;
    note_state(request, state);
    if (!is_working(state))
        server_task_wake(request);
}

void server_task_drop(Request *request) {
    ServerTask *task = request->task;
    if (!task)
        return;
    if (!task->ended)
        server_task_cancel(request->upstream, task->id);
    timer_free(task->timer);
    json_doc_clear(&task->doc);
    buf_clear(&task->answers);
    strings_clear(&task->asked);
    free(task);
}
