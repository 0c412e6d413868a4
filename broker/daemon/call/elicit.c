/* Asking for an approval through the agent's own prompt, in either era. */
#include "broker/daemon/call/command.h"

#define INPUT_KEY "postern/approval"
#define MAX_OPEN_QUESTIONS 256

/* A required field, so that a client that accepts every empty form does not approve. */
#define FORM                                                                                       \
    "{\"type\":\"object\",\"properties\":{\"approve\":{\"type\":\"boolean\",\"title\":"            \
    "\"Allow this call, once\"}},\"required\":[\"approve\"]}"

/* In the stateless era: kept under its requestState, which is random and is used once. */
typedef struct OpenQuestion {
    Digest fingerprint;
    uint64_t due_ms;
} OpenQuestion;

bool elicit_is_offered(const Json *capabilities) {
    const Json *modes = json_get(capabilities, "elicitation");
    return json_is(modes, JSON_OBJECT) && (json_get(modes, "form") || !json_get(modes, "url"));
}

bool elicit_is_possible(const Call *call) {
    /* A hosted agent could answer for the person. */
    return !call->listener && !call->session->run->hosted &&
           !(call->stateless && call->method == METHOD_COMPLETE) &&
           elicit_is_offered(relay_agent_abilities(call)) &&
           broker.config->elicit >= (call->command ? ELICIT_ALL : ELICIT_TOOLS);
}

static void put_line(Buf *out, const char *label, Str text) {
    buf_printf(out, "\n%s: ", label);
    buf_put_visible(out, text);
}

static bool add_question(const Call *call, Buf *out) {
    const Decision *decision = &call->pass.authz.decision;
    SCOPED(Buf) message = {0};
    SCOPED(Buf) arguments = {0};
    SCOPED(Buf) reason = {0};
    if (!approval_show(call, &arguments, &reason))
        return false;
    buf_printf(&message, "Postern: allow this %s?", decision->deletion ? "deletion" : "call");
    put_line(&message, "Server", str(call_server(call)));
    put_line(&message, "Tool", str(call->tool->name));
    put_line(&message, "Arguments", buf_str(&arguments));
    VEC_EACH (path, &decision->targets)
        put_line(&message, "Path", str(*path));
    put_line(&message, "Reason", buf_str(&reason));
    json_add_string(out, "message", buf_str(&message));
    json_add_raw(out, "requestedSchema", str(FORM));
    return true;
}

static Step ask_for_repeat(Call *call, Digest fingerprint, Str asked) {
    Map *open = &call->session->questions;
    char state[33];
    random_hex(state, sizeof(state));
    OpenQuestion *question = NEW(OpenQuestion);
    *question = (OpenQuestion){fingerprint, call->approval.due_ms};
    if (open->count == MAX_OPEN_QUESTIONS)
        map_free_values(open);
    map_put(open, str(state), question);

    SCOPED(Buf) members = {0};
    buf_puts(&members, "\"resultType\":\"input_required\",\"inputRequests\":{\"" INPUT_KEY
                       "\":{\"method\":\"elicitation/create\",\"params\":{\"mode\":\"form\"");
    json_add_spliced(&members, asked);
    buf_puts(&members, "}}}");
    json_add_text(&members, "requestState", state);
    return call_finish_asking(call, buf_str(&members));
}

static void send_question(Call *call, Str asked) {
    SCOPED(Buf) id = {0};
    random_hex(call->approval.elicitation, sizeof(call->approval.elicitation));
    json_put_string(&id, str(call->approval.elicitation));
    Buf *out = session_output(call->session, call->channel);
    rpc_open_request(out, buf_str(&id), "elicitation/create");
    json_add_spliced(out, asked);
    rpc_close(out);
}

Step elicit_ask(Call *call, Digest fingerprint) {
    SCOPED(Buf) asked = {0};
    if (!add_question(call, &asked))
        return approval_refuse_too_large(call);
    if (call->stateless)
        return ask_for_repeat(call, fingerprint, buf_str(&asked));
    send_question(call, buf_str(&asked));
    progress_wait_for(call, "");
    return STEP_WAIT;
}

/* In the stateless era a question ends the call, and that would end its command. */
bool elicit_for_program(Call *call, const char *approval, const char *words) {
    CommandCall *command = call->command;
    SCOPED(Buf) asked = {0};
    if (!command || call->stateless || !elicit_is_possible(call) ||
        strlen(approval) >= sizeof(command->elicited))
        return false;
    if (call->approval.elicitation[0] && streq(command->elicited, approval))
        return true;
    elicit_withdraw(call);
    stpcpy(command->elicited, approval);
    json_add_text(&asked, "message", words);
    json_add_raw(&asked, "requestedSchema", str(FORM));
    send_question(call, buf_str(&asked));
    return true;
}

static ApprovalAnswer read_answer(const Json *result) {
    const Json *action = json_get(result, "action");
    const Json *approve = json_get(json_get(result, "content"), "approve");
    if (json_string_is(action, "accept"))
        return json_is_true(approve)    ? ANSWER_YES
               : json_is_false(approve) ? ANSWER_NO
                                        : ANSWER_EMPTY;
    return json_string_is(action, "decline") ? ANSWER_NO : ANSWER_NONE;
}

bool elicit_knows_state(const AgentSession *session, const Json *state) {
    SCOPED(Buf) scratch = {0};
    return map_get(&session->questions, json_string(state, &scratch));
}

bool elicit_collect(Call *call, Digest fingerprint, ApprovalAnswer *answer) {
    SCOPED(Buf) scratch = {0};
    Str state = json_string(json_get(call->params, "requestState"), &scratch);
    AUTO_FREE OpenQuestion *question = map_remove(&call->session->questions, state);
    if (!question || !streq(question->fingerprint.hex, fingerprint.hex))
        return false;
    *answer = read_answer(json_get(json_get(call->params, "inputResponses"), INPUT_KEY));
    if (*answer == ANSWER_YES && clock_ms() > question->due_ms)
        *answer = ANSWER_NONE;
    return true;
}

void elicit_withdraw(Call *call) {
    if (!call->approval.elicitation[0])
        return;
    rpc_put_cancel(session_output(call->session, call->channel), call->approval.elicitation);
    call->approval.elicitation[0] = '\0';
}

void elicit_take_response(AgentSession *session, const Rpc *rpc) {
    TAILQ_EACH_SAFE (call, &session->calls, entry) {
        if (call->approval.elicitation[0] && json_string_is(rpc->id, call->approval.elicitation)) {
            call->approval.elicitation[0] = '\0';
            /* A reload may have switched elicitation off since the question went out. */
            const ApprovalAnswer answer =
                elicit_is_possible(call) ? read_answer(rpc->result) : ANSWER_NONE;
            if (call->command && call->command->elicited[0])
                link_send(broker.supervisor, boundary_elicited, call->command->elicited,
                          answer == ANSWER_YES  ? APPROVAL_APPROVED
                          : answer == ANSWER_NO ? APPROVAL_DENIED
                                                : APPROVAL_NONE);
            else
                approval_take_answer(call, answer);
            call_advance(call);
            return;
        }
    }
}
