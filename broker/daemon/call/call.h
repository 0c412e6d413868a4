/*
 * A call is one request of an agent's, from its arrival to its reply: for a server's tool, resource
 * or prompt, for one of Postern's own tools, or for a command.
 *
 * Stages. A call goes through the table of stages in call.c: find the tool, check the arguments,
 * apply the policy, ask a person, connect, write the record, and last of all dispatch. No stage
 * blocks. One that needs an answer asks for it and returns STEP_WAIT. The answer's callback notes
 * it in the call and runs call_advance(), which runs the same stage again. So does every
 * broker_wake(). A stage must therefore bear being run any number of times.
 *
 * Passes. What a stage checked may be stale after a long wait. So after an approval, a server's
 * start, a reload or a lost request that is safe to repeat, call_rewind() begins a new pass from
 * the first stage. It clears `Call.pass` and the deadlines of a pass. Everything else survives,
 * which is why nobody is asked twice for one approval and no record is begun twice.
 *
 * States. call_enter() asserts that a call moves only along these arrows:
 *
 *     CHECKING <--> DISPATCHED --> STOPPING
 *         |             |             |
 *         +-------------+-------------+--> REPLYING
 *
 * The parts of a call (Authz, CallApproval, Idempotency, Relay) have small states of their own, and
 * only the file of that name changes them.
 *
 * The end. Every call ends in result.c, through call_fail() or a call_finish function, which writes
 * the record and then the reply. Mostly the call is freed there and then, and never is REPLYING.
 * So whoever gets STEP_ENDED, or runs call_advance(), must not touch the call again.
 *
 * Ownership. The session owns its calls, and stays until the last has ended. A call owns its timer
 * and whatever it waits for, and cancels those when it ends, so no callback finds a freed call.
 */
#pragma once

#include "broker/daemon/call/notifications.h"
#include "broker/daemon/call/refusals.h"
#include "broker/daemon/catalog/builtin.h"
#include "broker/daemon/catalog/method.h"
#include "broker/daemon/session/session.h"
#include "broker/daemon/upstream/request.h"
#include "protocol/ipc/call_status.h"

typedef enum CallState {
    CALL_CHECKING,   /* in a stage before the last */
    CALL_DISPATCHED, /* in the last stage, where a reload no longer rewinds it */
    CALL_STOPPING,   /* its command was told to end, and only that is awaited */
    CALL_REPLYING,   /* it has ended; its reply waits for its record, or for the agent to be back */
    CALL_STATES
} CallState;

typedef enum Step {
    STEP_GO,
    STEP_WAIT,
    STEP_AGAIN, /* from the first stage */
    STEP_ENDED, /* the call may be gone */
} Step;

typedef enum Deadline {
    DEADLINE_CALL,
    DEADLINE_IDLE,
    DEADLINE_INPUT, /* the agent has a server's question */
    DEADLINE_STAGE, /* the stage itself sees to it: see call_waited() */
    PASS_DEADLINES, /* those above are lifted by call_rewind() */
    DEADLINE_RUN = PASS_DEADLINES,
    DEADLINE_GRACE, /* the agent's input has ended */
    DEADLINES
} Deadline;

/* It only moves down this list, and may skip steps. */
typedef enum AuthzState {
    AUTHZ_NEW,
    AUTHZ_RESOLVED,    /* `forms` has the reviewer's answer about the paths */
    AUTHZ_GRANTS_READ, /* and `grants` has the saved approvals */
    AUTHZ_DECIDED,
    AUTHZ_WITHDRAWN, /* a later check has refused the call, whatever `decision` says */
} AuthzState;

typedef struct Authz {
    AuthzState state;
    PendingIpc ipc; /* to the reviewer */
    Strings forms;
    VEC(StoreEntry) grants;
    Decision decision;
    char *proposal; /* the rule that a person may save */
} Authz;

/* One way through the stages. call_rewind() clears it, but for the Authz of a command. */
typedef struct Pass {
    unsigned stage;
    uint64_t generation; /* of the config that it began under */
    StoreWait *store_wait;
    Authz authz;
} Pass;

/* Work of find.c that no later pass repeats. */
typedef struct Once {
    bool unwrapped; /* the inner call was taken out of call_mcp_tool */
    bool wanted;    /* the servers that could have its tool were started */
    bool validated; /* its arguments fit the schema */
} Once;

/* The call.begin record of a call that may write. It only moves down this list. */
typedef enum BeginRecord {
    BEGIN_UNWRITTEN,
    BEGIN_WRITTEN,
    BEGIN_ON_DISK,
} BeginRecord;

/* Who is being asked for an approval. Only ASKING_NOBODY leads to ASKING_EARLIER. */
typedef enum Asking {
    ASKING_NOBODY,
    ASKING_EARLIER, /* whether a person has decided already */
    ASKING_CLIENT,
    ASKING_QUEUE,
} Asking;

/* What became of the approval form in the agent's client. */
typedef enum FormState {
    FORM_OUTSTANDING, /* or never shown */
    FORM_RETURNED,
    FORM_RETURNED_EMPTY, /* accepted, with neither a yes nor a no */
} FormState;

typedef struct CallApproval {
    Asking asking;
    PendingIpc ipc;
    FormState form;
    bool has_update; /* `state` is the answer of whoever is being asked now */
    ApprovalState state;
    char *id, *approver, *via, *grant_id;
    Digest asked_for, given_for; /* fingerprints */
    uint64_t due_ms;
    char elicitation[33]; /* the id of our request to the client, while it is open */
} CallApproval;

/* A call's idempotency key. It only moves down this list, and may skip steps. */
typedef enum KeyState {
    KEY_UNCLAIMED,
    KEY_QUEUED, /* behind another call with the same key */
    KEY_OWNED,  /* from here on, other calls with this key wait */
    KEY_LOOKED_UP,
    KEY_MARKED,   /* the store says that a call with this key has begun */
    KEY_REPLAYED, /* the call ends with the earlier outcome */
} KeyState;

typedef struct Idempotency {
    KeyState state;
    char *key;     /* in the store */
    char *earlier; /* what is stored under the key */
} Idempotency;

typedef struct CallProgress {
    const Json *token; /* the agent's */
    bool any, told_any;
    double latest, told; /* from the server, and to the agent */
    Buf pending;
    uint64_t sent_ms;
    char *waiting_for;
    uint64_t wait_began_us, waited_us; /* for a person; the first is 0 between waits */
    Timer *timer;
} CallProgress;

/* A server whose resources or prompts are being looked at. */
typedef struct ListSource {
    RunServer *run_server;
    Upstream *upstream;
    uint64_t failed_starts;
    bool asked;
} ListSource;

/* A server's question that the agent has. */
typedef struct Relayed {
    char *key;
    char ticket[33];
    bool sent;  /* as a request of the legacy era */
    Buf fields; /* the start of its record */
} Relayed;

/* UNASKED --> ASKED <--> PARKED */
typedef enum RelayPhase {
    RELAY_UNASKED,
    RELAY_ASKED,  /* the server has put a question, so the call is never sent again */
    RELAY_PARKED, /* the agent was told to repeat its request with the answers */
} RelayPhase;

typedef struct Relay {
    RelayPhase phase;
    VEC(Relayed) open;
    char state[33]; /* the requestState, while it is parked */
    uint64_t left_ms;
    JsonDoc token_doc;
} Relay;

/* A call from `postern hook`. */
typedef struct Hook {
    Tool *file_tool; /* stands for the agent's own */
    AgentSession
        *origin; /* once a command is held: the hook's session, which its ticket belongs to */
    char ticket[33];
    bool agent_asks; /* the agent puts it to a person before it starts the command */
} Hook;

/* What is saved of a `ui://` resource that is being read. */
typedef struct AppPin {
    char *key;
    bool read;
    char *saved; /* NULL if it has none */
} AppPin;

typedef struct Task Task;
typedef struct CommandCall CommandCall;
typedef struct Job Job;

struct Call {
    TAILQ_ENTRY(Call) entry;
    CallState state; /* see call_enter() */
    Pass pass;       /* all that follows survives call_rewind() */

    /* The request. */
    AgentSession *session;
    ReplyChannel channel;
    size_t bytes;
    JsonDoc id_doc, doc, arguments_doc;
    Method method;
    Subscriber *listener; /* the subscription that it is made for */
    const Json *id, *params, *meta;
    bool stateless, explain;
    Uuid call_id;
    uint64_t started_us;
    TraceContext trace; /* its session's when it came. Its own _meta wins */

    /* What find.c makes of it, on each pass. Behind call_mcp_tool, these are the inner call's. */
    char *name;
    const Json *arguments; /* may be NULL */
    Builtin builtin;
    RunTool *target;
    RunServer *run_server; /* the server that it goes to */
    const App *app;        /* the page that it reads, if a tool names it */
    VEC(ListSource) sources;
    bool has_sources;
    const Tool *tool;
    Digest view_hash, hash;
    Timeouts timeouts;
    bool own_timeout; /* `timeouts.call` came from its arguments */

    bool may_write;
    Once once;

    /* Its deadlines. */
    uint64_t due_ms[DEADLINES];
    Timer *timer;
    uint64_t armed_ms, fired_ms; /* the deadline that `timer` runs to, and when it last fired */
    uint64_t arrival_ms;         /* how long it has held back for a reply that is arriving */
    bool clock_stopped;          /* its program waits for a person, at the boundary */
    uint64_t clock_left_ms;      /* of timeouts.call, meanwhile */

    /* What the stages have learnt and done. */
    const char *refused_by; /* the check that ended it before any decision */
    CallApproval approval;
    Idempotency idempotency;
    bool past_backoff; /* let through by backoff_hold_back() */
    CallProgress progress;
    Relay relay;
    Hook hook;
    AppPin app_pin;
    Task *task; /* the agent's hold on it: see task.h */
    bool server_has_task;
    Digest server_task_words;

    Upstream *upstream;
    uint64_t failed_starts, fresh_at;
    BeginRecord begin;
    bool connect_waited; /* so the checks are made again before it is sent */
    bool sent;           /* on any pass, so it may have had effects */
    unsigned attempts;
    Request *request;
    CommandCall *command;
    Buf found; /* by a search */

    /* For its record and its reply. */
    bool unanswered; /* the agent wants no reply */
    Status outcome;  /* once it has ended */
    int error_code;  /* where a failure is a JSON-RPC error */
    const char *timeout_layer;
    Redactor *redactor;
    size_t masked;      /* places where a secret was kept from the agent */
    uint64_t changes;   /* to files, that its command is known to have made */
    Buf facts, effects; /* more members for the record's `result` and `side_effect` */
    Refusals refusals;  /* that its server met */
    Buf attachments;
    unsigned attachment_count, attachments_lost;
    Buf held_reply; /* until its record is on disk, or the agent is back */
};

/* ---- call.c ---- */

void call_start(AgentSession *session, ReplyChannel channel, const Rpc *rpc, bool stateless,
                bool explain);
/* It waits for call_advance(). */
Call *call_new(AgentSession *session, ReplyChannel channel, const Rpc *rpc, bool stateless);
void call_advance(Call *call);
/* Changes `state`, and asserts that the change is legal. */
void call_enter(Call *call, CallState next);
/* The agent gets no reply. */
void call_cancel(Call *call, const char *reason);
/* The agent is told why. */
void call_interrupt(Call *call, const char *reason);
void call_free(Call *call);
/* Goes back to the first stage, at the next call_advance(). */
void call_rewind(Call *call);
/* For a stage that waits: whether this long has passed since it first asked. */
bool call_waited(Call *call, uint64_t ms);
/* It has left: starts the timers, and counts the attempt. */
void call_note_sending(Call *call);
/* Real progress came: the idle limit starts over. */
void call_prolong(Call *call);
/* While the agent has a server's question, timeouts.approval stands in for its own limits. */
void call_await_input(Call *call, bool waiting);
/* While its program waits for a person, its own limits stand still. */
void call_stop_clock(Call *call, bool stopped);
Step call_time_out(Call *call, const char *layer, uint64_t limit_ms);
const char *call_server(const Call *call);
Str call_arguments(const Call *call);
/* Of server, tool and arguments. */
const char *call_hash(Call *call);

/* ---- find.c ---- */

/* From an object with `name` and `arguments`. */
void find_take_name(Call *call, const Json *request);
Step find_tool(Call *call);
Step find_time_left(Call *call);
Step find_valid_arguments(Call *call);

/* ---- authz.c ---- */

Step authz_decide(Call *call);
Step authz_decide_subject(Call *call, const ToolCall *subject);
/* For what cannot wait for a person: lists, and servers' questions and notices. `decision` may be
 * NULL. */
bool authz_allows(const AgentSession *session, const RunServer *run_server, const char *method,
                  const Json *params, Decision *decision);
/* Asserts that `next` comes after the present state. */
void authz_enter(Authz *authz, AuthzState next);
void authz_clear(Authz *authz);

/* ---- idempotency.c ---- */

Step idempotency_replay(Call *call);
/* Before the call is sent. */
void idempotency_mark(Call *call);
void idempotency_note_end(Call *call, Status status, const Json *result);
void idempotency_clear(Call *call);

/* ---- boundary.c ---- */

/* Each finds the calls that are with that process. */
void calls_take_wait(const Message_boundary_wait *wait);
void calls_take_refusal(const Message_boundary_refused *refused);
/* Adds `structuredContent` to the result of a command that did not start for want of a widening. */
void call_add_refused(const Call *call, Status status, Buf *result);

/* ---- backoff.c ---- */

Step backoff_hold_back(Call *call);
Step backoff_check_breaker(Call *call, const Upstream *upstream);
void backoff_note_end(Call *call, Status status);

/* ---- approval.c and elicit.c ---- */

#define APPROVAL_VIA_CLIENT "elicitation"

Step approval_get(Call *call);
bool approval_is_given(const Call *call);
void approval_stop_asking(Call *call);
void approval_clear(Call *call);
/* Fills two empty buffers with what an approver sees. False if the call is too large for that. */
bool approval_show(const Call *call, Buf *arguments, Buf *reason);
Step approval_refuse_too_large(Call *call);

typedef enum ApprovalAnswer {
    ANSWER_NONE,
    ANSWER_EMPTY, /* accepted, with neither a yes nor a no in the form */
    ANSWER_YES,
    ANSWER_NO,
} ApprovalAnswer;

void approval_take_answer(Call *call, ApprovalAnswer answer);
bool elicit_is_offered(const Json *capabilities);
bool elicit_is_possible(const Call *call);
/* In the stateless era this ends the call, and its repeat brings the answer. */
Step elicit_ask(Call *call, Digest fingerprint);
/* False unless this is such a repeat. */
bool elicit_collect(Call *call, Digest fingerprint, ApprovalAnswer *answer);
bool elicit_knows_state(const AgentSession *session, const Json *state);
void elicit_withdraw(Call *call);
void elicit_take_response(AgentSession *session, const Rpc *rpc);

/* ---- send.c: to a server ---- */

Step send_connect(Call *call);
Step send_call(Call *call);

/* ---- visit.c ---- */

/* Ends the call with a server's RPC_NEEDS_VISIT. */
Step visit_finish(Call *call, const Json *error);

/* ---- app_pin.c ---- */

Step app_pin_read(Call *call);
/* True if this result is a page that must not pass. The call then ends, now or soon. */
bool app_pin_hold(Call *call, const Json *result);
void app_pin_clear(AppPin *pin);

/* ---- route.c: resources and prompts ---- */

/* Makes `arguments` of the params, with a prompt's name replaced unless `own_name` is NULL. */
void route_take_arguments(Call *call, const char *own_name);
Step route_find(Call *call);
Step route_answer_list(Call *call);
/* Ends a read with its result, in which a page has the URI that the agent asked for. */
Step route_finish_read(Call *call, const Json *result);
void route_note_links(const Call *call, const Json *result);
void route_clear(Call *call);

/* ---- relay.c and notifications.c: what a server sends to the agent ---- */

const Json *relay_agent_abilities(const Call *call);
/* Adds what its server may ask for, as members of clientCapabilities. */
void relay_add_abilities(const Call *call, Buf *out);
void relay_on_asked(void *context);
/* Adds `message`, with every line quoted, so that none can pass for Postern's own. */
void relay_add_labelled_message(const char *server, const Json *message, Buf *out);
/* For a stateless agent: the open questions, and its answers to any of them. */
void relay_add_input_requests(const Call *call, Buf *out);
void relay_take_answers(Call *call, const Json *answers);
/* For a legacy agent: sends the questions that had no stream to go on. */
void relay_send_waiting(Call *call);
void relay_take_response(AgentSession *session, const Rpc *rpc);
bool relay_is_parked(const Call *call);
/* False unless this repeats a parked call, with its requestState. */
bool relay_resume(AgentSession *session, ReplyChannel channel, const Rpc *rpc);
void relay_withdraw_all(Call *call);
Step notifications_watch(Call *call);
void notifications_on_call_notice(void *context, const Rpc *rpc);

/* ---- gateway.c: Postern's tools for finding tools ---- */

Step gateway_answer(Call *call);

/* ---- command_submit.c and command.c ---- */

Step command_decide(Call *call);
Step command_run(Call *call);
uint64_t command_ticket(const Call *call);
/* What an approval of it is bound to. */
Digest command_fingerprint(const Call *call);
/* The reviewer's JSON for `explain`. */
Str command_report(const Call *call);
/* True if it is running. The call then ends in this way once the process has gone. */
bool command_stop(Call *call, Status status, const char *words);
void command_free(CommandCall *command);
/* False for other calls, and for data that is written to a job. */
bool command_is_code(const Call *call);

/* A write to a job: its decision, the use of its ticket, and then its bytes. */
Step command_submit_input(Call *call, Job *job, Str bytes, bool last);
Step command_redeem_input(Call *call);
void command_send_input(Call *call, Job *job);

/* From an object with `rows` and `columns`, or else the usual. */
uint64_t command_terminal_rows(const Json *size);
uint64_t command_terminal_columns(const Json *size);
void command_put_section(Buf *words, const char *title, const Buf *text);
/* What the sandbox has to say at an end, each note after a line break. */
void command_put_notes(Buf *notes, List refusals, List set_aside, List changed);

/* ---- manage_job.c ---- */

bool manage_job_writes(const Call *call);
/* Only `postern exec` sends bytes that are no text. */
bool manage_job_takes_base64(const Call *call);
Step manage_job_decide(Call *call);
Step manage_job_answer(Call *call);

/* ---- hook.c: an agent's own tools ---- */

bool hook_is_caller(const Call *call);
/* If it is about a file tool, sets `tool`. */
bool hook_finds_file_tool(Call *call);
Step hook_decide_file(Call *call);
Step hook_release_file(Call *call);
/* timeouts.approval, or what is left of the time in which a hook must answer. */
uint64_t hook_approval_ms(const Call *call);
/* Whether the agent's own prompt may approve it. */
bool hook_can_ask(const Call *call);
Step hook_hold(Call *call);
bool hook_is_held(const Call *call);
/* False unless this request has the ticket of a held command, and the same arguments. */
bool hook_take_over(AgentSession *session, ReplyChannel channel, const Rpc *rpc);
void hook_clear(Hook *hook);

/* ---- progress.c ---- */

/* `params` is as a notification has it. Only a rising value counts. */
/* Starts or stops the count of the time that it waits for a person. */
void progress_count_wait(Call *call, bool waiting);
void progress_take(Call *call, const Json *params);
/* Keeps the agent from giving up while a person decides. NULL ends that. */
void progress_wait_for(Call *call, const char *approval);
void progress_clear(CallProgress *progress);

/* ---- result.c ---- */

/* Ends the call with a result of Postern's own: these words, and whether it was sent. */
Step call_fail(Call *call, Status status, const char *format, ...) PRINTF(3, 4);
/* The same with a whole result, as JSON. */
Step call_finish_text(Call *call, Status status, Str result);
/* Ends the call with a server's result. */
Step call_finish(Call *call, Status status, const Json *result);
/* Ends it with a reply that is no tool result: these members of a JSON-RPC result. */
Step call_finish_asking(Call *call, Str members);
/* Ends it with a server's JSON-RPC error. */
Step call_finish_error(Call *call, const Json *error);
/* Sends the reply of a call that has ended, unless its record is still awaited. */
void result_release(Call *call);
const char *result_sent_words(const Call *call);
/* Adds `"content":[{"type":"text",...}]`. */
void result_add_text(Buf *out, Str text);

/* ---- record.c ---- */

Step record_possible(Call *call);
Step record_begin(Call *call);
void record_end(Call *call, Status status, const Json *result);
/* For what comes back: it knows the secrets in this call's arguments too. */
const Redactor *call_redactor(Call *call);

/* ---- attachment.c ---- */

void attachment_save(Call *call, Str name, Str media_type, Str bytes);
void attachments_save_binaries(Call *call, const Json *result, bool receipt_is_cut);
