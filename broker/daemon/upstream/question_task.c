/*
 * A server of the legacy era may put a question as a task. The agent is asked as for any other
 * question, and the task is Postern's. It lasts as long as the call that the question belongs to.
 */
#include "broker/daemon/upstream/request.h"

#define POLL_INTERVAL_MS 500

struct QuestionTask {
    ServerRequest *question; /* NULL once it has ended */
    TaskFacts facts;
    Buf outcome;  /* the `result` or `error` member */
    char *waiter; /* the id of a tasks/result */
};

static void put_state(Upstream *upstream, const Json *id, const QuestionTask *task, bool nested) {
    Buf *out = stream_output(upstream->stream);
    rpc_open_result(out, json_raw(id));
    if (nested)
        json_open(out, "task", '{');
    task_facts_add(out, &task->facts, false);
    buf_puts(out, nested ? "}" : "");
    rpc_close(out);
}

void question_task_begin(ServerRequest *question) {
    QuestionTask *task = question->task = NEW(QuestionTask);
    task->question = question;
    task_facts_init(&task->facts);
    task->facts.poll_ms = POLL_INTERVAL_MS;
    vec_push(&question->request->question_tasks, task);
    put_state(question->request->upstream, question->id, task, true);
}

static void answer_waiter(Upstream *upstream, QuestionTask *task) {
    AUTO_FREE char *id = steal(&task->waiter);
    if (!id || !upstream->stream)
        return;
    Buf *out = stream_output(upstream->stream);
    rpc_open(out, str(id));
    json_add_spliced(out, buf_str(&task->outcome));
    rpc_close(out);
}

static void end(QuestionTask *task, TaskStatus status) {
    ServerRequest *question = steal(&task->question);
    question->task = NULL;
    task_facts_enter(&task->facts, status);
    answer_waiter(question->request->upstream, task);
}

void question_task_answer(QuestionTask *task, Str result) {
    SCOPED(JsonDoc) doc = {0};
    json_open(&task->outcome, "result", '{');
    json_add_members(&task->outcome, json_parse(&doc, result, IGNORE_ERROR), LIST("_meta"));
    json_open(&task->outcome, "_meta", '{');
    task_facts_add_relation(&task->outcome, &task->facts);
    buf_putc(&task->outcome, '}');
    end(task, TASK_COMPLETED);
}

void question_task_refuse(QuestionTask *task, TaskStatus status, const char *why) {
    buf_printf(&task->outcome, "\"error\":{\"code\":%d", RPC_INTERNAL_ERROR);
    json_add_text(&task->outcome, "message", why);
    task->facts.message = xstrdup(why);
    end(task, status);
}

static QuestionTask *find(Upstream *upstream, const Json *id) {
    TAILQ_EACH_SAFE (request, &upstream->requests, entry)
        VEC_EACH (task, &request->question_tasks)
            if (json_string_is(id, (*task)->facts.id))
                return *task;
    return NULL;
}

bool question_tasks_take_request(Upstream *upstream, const Rpc *rpc) {
    const bool cancels = rpc_is(rpc, "tasks/cancel"), fetches = rpc_is(rpc, "tasks/result");
    if (!cancels && !fetches && !rpc_is(rpc, "tasks/get"))
        return false;
    QuestionTask *task = find(upstream, json_get(rpc->params, "taskId"));
    if (!task || (cancels && !task->question)) {
        rpc_put_error(stream_output(upstream->stream), json_raw(rpc->id), RPC_INVALID_PARAMS,
                      task ? "the task has ended" : "there is no such task", (Str){0});
    } else if (fetches) {
        free(task->waiter); /* the server has given up on that one */
        task->waiter = str_dup(json_raw(rpc->id));
        if (!task->question)
            answer_waiter(upstream, task);
    } else if (cancels) {
        ServerRequest *question = task->question;
        question_task_refuse(task, TASK_CANCELLED, "the task was cancelled");
        put_state(upstream, rpc->id, task, false);
        server_request_withdraw(question);
    } else {
        put_state(upstream, rpc->id, task, false);
    }
    return true;
}

void question_tasks_drop(Request *request) {
    VEC_EACH (task, &request->question_tasks) {
        task_facts_clear(&(*task)->facts);
        buf_clear(&(*task)->outcome);
        free((*task)->waiter);
        free(*task);
    }
    vec_clear(&request->question_tasks);
}
