/* The agents and the servers around a broker. Each is two pipes, with lines of JSON-RPC. */
#pragma once

#include "protocol/base/file.h"
#include "tests/fuzz/broker/operation.h"

#include <fcntl.h>
#include <unistd.h>

#define FORM "{\"message\":\"?\",\"requestedSchema\":{\"type\":\"object\",\"properties\":{}}}"
#define STATELESS_META                                                                             \
    ",\"" MCP_META "protocolVersion\":\"" MCP_STATELESS "\",\"" MCP_META                           \
    "clientCapabilities\":{\"elicitation\":{}"
#define TASKS_EXTENSION "\"extensions\":{\"" MCP_TASKS "\":{}}"

typedef struct Pipes {
    int in, out;
    Buf unread;
} Pipes;

/* The broker's ends are returned. */
static void pipes_open(Pipes *pipes, int *reads, int *writes) {
    int down[2], up[2];
    assert(pipe2(down, O_NONBLOCK | O_CLOEXEC) == 0 && pipe2(up, O_NONBLOCK | O_CLOEXEC) == 0);
    *pipes = (Pipes){.in = down[0], .out = up[1]};
    *reads = up[0];
    *writes = down[1];
}

static void pipes_close(Pipes *pipes) {
    close_fd(&pipes->in);
    close_fd(&pipes->out);
    buf_clear(&pipes->unread);
}

/* `format` gives the members after "jsonrpc". */
PRINTF(2, 3) static void say(Pipes *pipes, const char *format, ...) {
    SCOPED(Buf) line = {0};
    va_list args;
    buf_puts(&line, "{\"jsonrpc\":\"2.0\",");
    va_start(args, format);
    buf_vprintf(&line, format, args);
    va_end(args);
    buf_puts(&line, "}\n");
    if (pipes->out >= 0)
        fd_write_all(pipes->out, buf_str(&line), IGNORE_ERROR);
}

static char *next_line(Pipes *pipes) {
    char bytes[4096];
    for (ssize_t got; pipes->in >= 0 && (got = read(pipes->in, bytes, sizeof(bytes))) > 0;)
        buf_put(&pipes->unread, (Str){bytes, (size_t)got});
    const char *start = buf_text(&pipes->unread), *end = strchr(start, '\n');
    if (!end)
        return NULL;
    char *line = str_dup((Str){start, (size_t)(end - start)});
    buf_consume(&pipes->unread, strlen(line) + 1);
    return line;
}

/* Removes one, counting back from the newest. NULL if there is none. */
static char *take_newest(Strings *texts, size_t skip) {
    if (!texts->count)
        return NULL;
    size_t index = texts->count - 1 - skip % texts->count;
    char *text = texts->data[index];
    vec_remove(texts, index);
    return text;
}

/* ---- Agents ---- */

typedef struct AgentRequest {
    size_t operation;
    bool cancelled, replied;
    bool trespasses; /* it names another agent's task */
} AgentRequest;

typedef struct FakeAgent {
    Pipes pipes;
    bool cut_off; /* it hung up, or the supervisor closed its session, so it is owed nothing */
    bool closed;  /* the broker has said session_closed */
    VEC(AgentRequest) requests; /* by their ids */
    Strings questions;          /* the lines that wait for its answer */
} FakeAgent;

static VEC(FakeAgent) agents; /* by the session's id, less one */

typedef struct HeldTask {
    char id[33];
    size_t agent, operation;
    char end; /* the second letter of the status that it ended with, or 0 */
} HeldTask;

static VEC(HeldTask) held_tasks;

static void agent_request(FakeAgent *agent, size_t index, const char *more) {
    const Operation *operation = &operations[index];
    Kind kind = operation->kind;
    SCOPED(Buf) call = {0};
    if (operation->command)
        buf_printf(&call, "\"name\":\"run_command\",\"arguments\":{\"command\":\"" TAG "%zu\"},",
                   index);
    else if (kind == KIND_RESOURCE)
        buf_puts(&call, "\"uri\":\"note:a\",");
    else if (kind != KIND_LIST)
        buf_printf(&call, "\"name\":\"s__%s\",\"arguments\":{\"%s\":\"" TAG "%zu\"},",
                   kind_names[kind], kind == KIND_PATH ? "path" : "tag",
                   operation->same ? 0 : index);
    if (operation->as_task)
        buf_puts(&call, "\"task\":{},");
    say(&agent->pipes,
        "\"id\":%zu,\"method\":\"%s\",\"params\":{%s%s\"_meta\":{\"progressToken\":%zu,"
        "\"baggage\":\"" TAG "%zu\",\"postern/intent\":\"" TAG "%zu\"%s%s}}",
        agent->requests.count,
        kind == KIND_LIST       ? "tools/list"
        : kind == KIND_RESOURCE ? "resources/read"
                                : "tools/call",
        buf_text(&call), more, index, index, index,
        operation->keyed ? ",\"postern/idempotencyKey\":\"k\"" : "",
        !operation->stateless ? ""
        : operation->as_task  ? STATELESS_META "," TASKS_EXTENSION "}"
                              : STATELESS_META "}");
    vec_push(&agent->requests, (AgentRequest){index});
}

static void agent_task_request(FakeAgent *agent, const HeldTask *task, const char *verb,
                               const char *more) {
    say(&agent->pipes,
        "\"id\":%zu,\"method\":\"tasks/%s\",\"params\":{%s\"taskId\":\"%s\",\"_meta\":{\"a\":1%s}}",
        agent->requests.count, verb, more, task->id,
        operations[task->operation].stateless ? STATELESS_META "," TASKS_EXTENSION "}" : "");
    vec_push(&agent->requests,
             (AgentRequest){task->operation, .trespasses = agent != &agents.data[task->agent]});
}

static void agent_use_task(FakeAgent *agent, char how, size_t skip) {
    if (held_tasks.count)
        agent_task_request(agent, &held_tasks.data[held_tasks.count - 1 - skip % held_tasks.count],
                           how == 'c'   ? "cancel"
                           : how == 'r' ? "result"
                                        : "get",
                           "");
}

static HeldTask *held_task(const Json *state) {
    VEC_EACH (task, &held_tasks)
        if (json_string_is(json_get(state, "taskId"), task->id))
            return task;
    return NULL;
}

/* Only its agent hears of a task, and one that has ended stays so. */
static void check_task_state(const FakeAgent *agent, const Json *state) {
    HeldTask *task = held_task(state);
    const Json *status = json_get(state, "status");
    if (!task)
        return;
    assert(agent == &agents.data[task->agent]);
    assert(!task->end || task->end == status->data[2]);
    if (json_string_in(status, LIST("completed", "failed", "cancelled")))
        task->end = status->data[2];
}

static void take_task(const FakeAgent *agent, size_t operation, const Json *result) {
    const Json *state =
        json_string_is(json_get(result, "resultType"), "task") ? result : json_get(result, "task");
    AUTO_FREE char *id = json_cstring(json_get(state, "taskId"));
    if (!id)
        return;
    assert(operations[operation].as_task && !held_task(state));
    HeldTask *task =
        vec_push(&held_tasks, (HeldTask){"", (size_t)(agent - agents.data), operation});
    assert(strlen(id) < sizeof(task->id));
    memcpy(task->id, id, strlen(id));
}

static void agent_cancel(FakeAgent *agent, size_t skip) {
    if (!agent->requests.count)
        return;
    size_t id = agent->requests.count - 1 - skip % agent->requests.count;
    agent->requests.data[id].cancelled = true;
    say(&agent->pipes, "\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":%zu}", id);
}

/* `how` is y(es), n(o), e(mpty), or anything else for a dismissal. */
static void agent_answer(FakeAgent *agent, char how, size_t skip) {
    AUTO_FREE char *line = take_newest(&agent->questions, skip);
    if (!line)
        return;
    SCOPED(JsonDoc) doc = {0};
    const Json *question = fuzz_must_parse(&doc, str(line));
    const Json *id = json_get(question, "id"), *result = json_get(question, "result");
    const char *answer = how == 'y'   ? "{\"action\":\"accept\",\"content\":{\"approve\":true}}"
                         : how == 'n' ? "{\"action\":\"decline\"}"
                         : how == 'e' ? "{\"action\":\"accept\",\"content\":{}}"
                                      : "{\"action\":\"cancel\"}";
    Operation *to_approve = strstr(line, "Postern: allow") ? operation_tagged(str(line)) : NULL;
    if (to_approve)
        to_approve->approved |= how == 'y';
    if (!result) {
        say(&agent->pipes, "\"id\":%.*s,\"result\":%s", STR_FORMAT(json_raw(id)), answer);
        return;
    }
    SCOPED(Buf) more = {0};
    buf_puts(&more, "\"inputResponses\":{");
    JSON_EACH_MEMBER (key, asked, json_get(result, "inputRequests")) {
        json_add_spliced(&more, json_raw(key));
        buf_printf(&more, ":%s", answer);
    }
    buf_puts(&more, "},");
    if (held_task(result)) {
        agent_task_request(agent, held_task(result), "update", more.data);
        return;
    }
    buf_printf(&more, "\"requestState\":%.*s,",
               STR_FORMAT(json_raw(json_get(result, "requestState"))));
    if (to_approve)
        to_approve->calls++;
    agent_request(agent, agent->requests.data[(size_t)json_double(id, 0)].operation, more.data);
}

static void agent_hear(FakeAgent *agent, const char *line) {
    SCOPED(JsonDoc) doc = {0};
    const Json *message = fuzz_must_parse(&doc, str(line)), *id = json_get(message, "id");
    const Json *result = json_get(message, "result");
    check_task_state(agent, result ?: json_get(message, "params"));
    if (json_get(message, "method") ? id != NULL : json_get(result, "inputRequests") != NULL)
        strings_add(&agent->questions, line);
    if (json_get(message, "method") || json_string_is(id, "hello"))
        return;
    assert(json_is(id, JSON_NUMBER) && json_double(id, 0) < (double)agent->requests.count);
    AgentRequest *request = &agent->requests.data[(size_t)json_double(id, 0)];
    assert(!request->replied);
    assert(!request->trespasses || !result);
    request->replied = true;
    take_task(agent, request->operation, result);
}

/* ---- Servers, and commands that run ---- */

#define STEP_MARK 's'

typedef struct FakeProcess {
    uint64_t id;
    Pipes pipes;
    bool is_command, stateless;
    unsigned edition; /* of its tools' definitions */
    unsigned asked;   /* `input_required` results that the broker has not yet followed up */
    Strings chores;   /* the lines of the handshake and of listings, which it answers by itself */
    Strings calls;    /* the ids that the script may answer; a step of a task has STEP_MARK first */
} FakeProcess;

static void server_hear(FakeProcess *server, const char *line) {
    SCOPED(JsonDoc) doc = {0};
    const Json *message = fuzz_must_parse(&doc, str(line)), *id = json_get(message, "id");
    const Json *params = json_get(message, "params");
    const Json *tag = json_get(json_get(params, "_meta"), "baggage");
    const Json *question = json_get(json_get(json_get(message, "result"), "task"), "taskId");
    if (question)
        say(&server->pipes, "\"id\":\"w\",\"method\":\"tasks/result\",\"params\":{\"taskId\":%.*s}",
            STR_FORMAT(json_raw(question)));
    if (!id || !json_get(message, "method"))
        return;
    if (json_string_in(json_get(message, "method"),
                       LIST("tasks/get", "tasks/result", "tasks/update"))) {
        strings_add_owned(&server->calls, xprintf("%c%.*s", STEP_MARK, STR_FORMAT(json_raw(id))));
        return;
    }
    if (!tag) {
        assert(!json_string_is(json_get(message, "method"), "tools/call"));
        strings_add(&server->chores, line);
        return;
    }
    if (json_get(params, "requestState"))
        assert(server->asked-- > 0);
    else
        check_send(operation_tagged(json_raw(tag)));
    strings_add_owned(&server->calls, str_dup(json_raw(id)));
}

static void server_do_chore(FakeProcess *server, const char *line) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) tools = {0};
    const Json *message = fuzz_must_parse(&doc, str(line));
    Str id = json_raw(json_get(message, "id"));
    if (json_string_is(json_get(message, "method"), "server/discover") && !server->stateless) {
        say(&server->pipes, "\"id\":%.*s,\"error\":{\"code\":-32601,\"message\":\"?\"}",
            STR_FORMAT(id));
        return;
    }
    if (json_string_is(json_get(message, "method"), "initialize") && server->stateless) {
        say(&server->pipes, "\"id\":%.*s,\"error\":{\"code\":-32022,\"message\":\"?\"}",
            STR_FORMAT(id));
        return;
    }
    for (Kind kind = 0; kind < KIND_MISSING; kind++)
        buf_printf(
            &tools,
            "%s{\"name\":\"%s\",\"description\":\"%u\",\"inputSchema\":{\"type\":\"object\"},"
            "\"execution\":{\"taskSupport\":\"optional\"},\"annotations\":{\"readOnlyHint\":%s}}",
            kind ? "," : "", kind_names[kind], server->edition % 2,
            kind == KIND_READ ? "true" : "false");
    /* One result has the members that any of those requests wants. */
    say(&server->pipes,
        "\"id\":%.*s,\"result\":{\"protocolVersion\":\"" MCP_NEWEST_LEGACY "\","
        "\"supportedVersions\":[\"" MCP_STATELESS "\"],\"capabilities\":{\"tools\":{},"
        "\"tasks\":{\"requests\":{\"tools\":{\"call\":{}}}}," TASKS_EXTENSION ","
        "\"resources\":{}},\"tools\":[%s],\"resourceTemplates\":[],"
        "\"resources\":[{\"uri\":\"note:a\",\"name\":\"a\"}]}",
        STR_FORMAT(id), tools.data);
}

/* One result has the members that any step wants. */
static void server_answer_step(FakeProcess *server, char how, const char *id) {
    say(&server->pipes,
        "\"id\":%s,\"result\":{\"status\":\"%s\",\"statusMessage\":\"%s\",\"content\":[],"
        "\"result\":{\"content\":[]},\"inputRequests\":{%s%s%s}}",
        id,
        how == 't'   ? "working"
        : how == 'q' ? "input_required"
        : how == 'a' ? "cancelled"
                     : "completed",
        id, how == 'q' ? "\"" : "", how == 'q' ? id : "",
        how == 'q' ? "\":{\"method\":\"elicitation/create\",\"params\":" FORM "}" : "");
}

/* `how` is r(esult), f(ailure), i(nvalid result), g(arbled), t(ick of progress), q(uestion),
 * w(rapped question, as a task), or a(sync): a task for a call, and for a task that it was
 * cancelled. */
static void server_answer(FakeProcess *server, char how, size_t skip) {
    AUTO_FREE char *entry = take_newest(&server->calls, skip);
    Pipes *pipes = &server->pipes;
    if (!entry)
        return;
    const char *id = entry + (entry[0] == STEP_MARK);
    if (how == 'w') {
        say(pipes, "\"id\":\"w%s\",\"method\":\"elicitation/create\",\"params\":{\"task\":{}}", id);
        strings_add(&server->calls, entry);
    } else if (id != entry && how != 'f' && how != 'i' && how != 'g') {
        server_answer_step(server, how, id);
    } else if (how == 'a') {
        say(pipes,
            server->stateless ? "\"id\":%s,\"result\":{\"resultType\":\"task\",\"taskId\":\"%s\"}"
                              : "\"id\":%s,\"result\":{\"task\":{\"taskId\":\"%s\"}}",
            id, id);
    } else if (how == 'f') {
        say(pipes, "\"id\":%s,\"error\":{\"code\":-32603,\"message\":\"broken\"}", id);
    } else if (how == 'i') {
        say(pipes, "\"id\":%s,\"result\":{}", id);
    } else if (how == 'g') {
        say(pipes, "\"id\":%s,\n\"result\":{}", id);
    } else if (how == 't') {
        say(pipes,
            "\"method\":\"notifications/progress\",\"params\":{\"progressToken\":%s,"
            "\"progress\":%ju}",
            id, (uintmax_t)now_ms);
        strings_add(&server->calls, id);
    } else if (how == 'q' && server->stateless) {
        server->asked++;
        say(pipes,
            "\"id\":%s,\"result\":{\"resultType\":\"input_required\",\"requestState\":\"s\","
            "\"inputRequests\":{\"q\":{\"method\":\"elicitation/create\",\"params\":" FORM "}}}",
            id);
    } else if (how == 'q') {
        say(pipes, "\"id\":\"q%s\",\"method\":\"elicitation/create\",\"params\":" FORM, id);
        strings_add(&server->calls, id);
    } else {
        say(pipes, "\"id\":%s,\"result\":{\"content\":[],\"contents\":[]}", id);
    }
}
