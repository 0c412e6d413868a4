/* Requests to a server, the same in both eras, and everything else that arrives from it. */
#pragma once

#include "broker/daemon/upstream/upstream.h"
#include "broker/mcp/task_facts.h"

typedef struct ServerTask ServerTask;
typedef struct QuestionTask QuestionTask;

typedef enum ReplyKind {
    REPLY_RESULT,  /* `value` is an object, and complete */
    REPLY_ERROR,   /* `value` is the JSON-RPC error */
    REPLY_INVALID, /* something came for this id, and `problem` says what was wrong with it */
    REPLY_LOST,    /* the server ended; `problem` says how */
} ReplyKind;

typedef struct Reply {
    ReplyKind kind;
    const Json *value;
    const char *problem;
    bool sent;           /* false if no byte of the request had left */
    const Json *failure; /* from a connector: see remote.h */
    bool blameless, connect_timed_out, too_large;
    size_t masked;  /* by a connector, in all that came for this request */
    bool wrote;     /* see conduct_wrote() */
    bool cancelled; /* its task, by the server */
} Reply;

typedef struct RequestHandler {
    /* Optional. Called once, from the loop. The request is gone by then. */
    void (*reply)(void *context, const Reply *reply);
    /* Optional. With it, the server is asked for progress. */
    void (*progress)(void *context, const Json *params);
    void *context;
    /* The rest is for a request that an agent made. A ServerRequest was added or withdrawn: */
    void (*asked)(void *context);
    /* The server sent a log message, or another notice for the agent, during it. */
    void (*notice)(void *context, const Rpc *rpc);
    const char *run;
    Str abilities; /* the members of a stateless request's clientCapabilities */
    /* Takes a reply that comes after request_cancel(), in place of the audit log. */
    void (*late)(const char *run, const char *call_id, const Reply *reply);
    const char *call_id; /* borrowed while the request lasts; may be NULL */
    bool read_only;
    /* With it, the server may answer with a task, which is followed to its end. It hears of each
     * state of the task, and must not end the request. */
    void (*task)(void *context, const Json *state);
    bool asks_for_task; /* its params do, in the legacy era */
} RequestHandler;

/* A question of the server's that is still open. */
typedef struct ServerRequest {
    TAILQ_ENTRY(ServerRequest) entry;
    Request *request;
    char *key; /* a JSON string */
    JsonDoc doc;
    const Json *id, *method, *params;
    QuestionTask *task; /* if it was put as one */
} ServerRequest;

struct Request {
    TAILQ_ENTRY(Request) entry;
    Upstream *upstream;
    uint64_t id;
    uint64_t offset; /* of its first byte in all that goes to the server */
    const char *method;
    RequestHandler handler;
    char *run;
    TAILQ_HEAD(, ServerRequest) server_requests;
    ServerTask *task; /* once the server has answered with one */
    VEC(QuestionTask *) question_tasks;
    CallConduct conduct;
    unsigned rounds;
    size_t masked;
    Timer *overdue; /* runs once something like its reply was seen in output that is not MCP */
    /* In the stateless era, where a server may ask for a repeat. */
    Buf params, meta, state, answers;
    char *call_id, *caller, *intent; /* once abandoned */
    uint64_t abandoned_ms;
    bool was_task;
};

/* `params` and `meta` are members without their braces. The server must have a stream. */
Request *request_send(Upstream *upstream, const char *method, Str params, Str meta,
                      RequestHandler handler);
/* Nobody waits for its reply. */
void request_post(Upstream *upstream, const char *method, Str params);
/* The two take a NULL *request, and leave one. This one drops the reply unseen, and cancels a task.
 */
void request_forget(Request **request);
/* Tells the server. With a `call_id`, a reply that comes anyway is recorded against it. */
void request_cancel(Request **request, const char *reason, RecordOrigin origin,
                    const char *call_id);

/* Names the one function that gets the servers' notices that belong to no request. */
typedef void StrayNoticeHandler(Upstream *upstream, const Rpc *rpc);
void requests_on_stray_notice(StrayNoticeHandler *handler);

/* Appends what went wrong with a reply that is no result, redacted. Returns how many configured
 * secrets it masked. */
size_t reply_describe(const Reply *reply, Buf *out);
/* NULL on the last page of a list. */
const Json *reply_next_cursor(const Upstream *upstream, const Reply *reply);

/* ---- server_request.c. An answer or a refusal frees the server request. ---- */

/* Accepts a NULL request. */
ServerRequest *server_request_find(Request *request, const char *key);
void server_request_answer(ServerRequest *server_request, Str result);
/* False if the server cannot be told, so that its request must be given up. */
bool server_request_refuse(ServerRequest *server_request, const char *why);

/* ---- Between request.c, server_request.c and the two kinds of task ---- */

Request *request_find(Upstream *upstream, Str id);
void request_repeat(Request *request, Str input);
/* The same for an id that it has now, or had before it became a task. */
Request *request_find_origin(Upstream *upstream, Str id);
/* Sends the next step of its task. */
void request_continue(Request *request, const char *method, Str params);
/* The request that a server's message is about. NULL if there is none, or it could be any of
 * several runs'. */
Request *request_behind(Upstream *upstream, const Rpc *rpc);
/* Takes an `input_required`. Returns its fault. After NULL, the request may be gone. */
const char *server_requests_take_result(Request *request, const Json *result);
void server_requests_take_request(Upstream *upstream, const Rpc *rpc);
void server_requests_take_cancel(Upstream *upstream, const Json *id);
/* Makes its questions those in a task's `inputRequests`, but asks none twice: `asked` has the keys
 * so far. Returns as server_requests_take_result() does. */
const char *server_requests_follow_task(Request *request, const Json *wanted, Strings *asked);
/* The server no longer wants an answer. Its request may be gone afterwards. */
void server_request_withdraw(ServerRequest *server_request);
void server_requests_drop(Request *request);

/* The state of the task that this reply hands out, or NULL. */
const Json *server_task_in(const Upstream *upstream, const Reply *reply);
/* True if the task goes on; the request may be gone then. Otherwise `reply` is the request's,
 * and may point into `problem`. */
bool server_task_take_reply(Request *request, Reply *reply, Error *problem);
void server_task_take_notice(Upstream *upstream, const Json *state);
Request *server_task_find(Upstream *upstream, const Json *id);
bool server_task_began_as(const ServerTask *task, uint64_t request_id);
bool server_task_is_fetching(const ServerTask *task);
/* There is news for it, or of it. */
void server_task_wake(Request *request);
void server_task_cancel(Upstream *upstream, const Json *id);
void server_task_drop(Request *request);

/* Answers the question with a new task. */
void question_task_begin(ServerRequest *question);
void question_task_answer(QuestionTask *task, Str result);
void question_task_refuse(QuestionTask *task, TaskStatus status, const char *why);
/* False unless it is about a task. */
bool question_tasks_take_request(Upstream *upstream, const Rpc *rpc);
void question_tasks_drop(Request *request);

/* For upstream.c. */
void requests_take_line(Upstream *upstream, char *line, size_t len);
void requests_take_oversize(Upstream *upstream, const Sniff *sniff);
void requests_lose(Upstream *upstream, const char *problem, uint64_t written);
