/*
 * Calls from `postern hook`, which an agent makes before it uses a tool of its own. They take the
 * same stages as any other. The agent then carries out a file call itself. A command is held, once
 * it is permitted, until the agent's `postern exec` takes it over, so it is judged only once.
 */
#include "broker/daemon/call/call.h"

#define HOLD_MS ((uint64_t)10 * 60 * 1000)

bool hook_is_caller(const Call *call) {
    return call->session->verb == SESSION_VERB_HOOK;
}

/* ---- File tools ---- */

bool hook_finds_file_tool(Call *call) {
    const Json *access = json_get(call->meta, "postern/access");
    if (!call->hook.file_tool && access && hook_is_caller(call)) {
        SCOPED(Buf) definition = {0};
        buf_putc(&definition, '{');
        json_add_text(&definition, "name", call->name);
        buf_puts(&definition, ",\"inputSchema\":{\"type\":\"object\",\"required\":[\"path\"]}}");
        call->hook.file_tool = tool_new(buf_str(&definition));
        call->may_write = !json_string_is(access, "read");
    }
    call->tool = call->hook.file_tool;
    return call->tool;
}

/* An agent keeps its plans and notes outside the workspace, in folders that its hook names. The
 * hook also names what a command could read. */
static void add_roots(const Call *call, Strings *roots, Strings *writable) {
    strings_add(writable, broker.ctx.workspace);
    strings_add_all(writable, strings_list(&call->session->may_write));
    JSON_EACH (folder, json_get(call->meta, "postern/folders")) {
        char *path = json_cstring(folder);
        if (path)
            strings_add_owned(writable, path);
    }
    strings_add_all(roots, strings_list(writable));
    JSON_EACH (folder, json_get(call->meta, "postern/readable")) {
        char *path = json_cstring(folder);
        if (path)
            strings_add_owned(roots, path);
    }
    strings_add_all(roots, strings_list(&call->session->may_read));
}

Step hook_decide_file(Call *call) {
    static char *path_key[] = {"path", NULL};
    SCOPED(Strings) roots = {0};
    SCOPED(Strings) writable = {0};
    add_roots(call, &roots, &writable);
    bool deletes = json_string_is(json_get(call->meta, "postern/access"), "delete");
    char *deleting[] = {deletes ? call->tool->name : NULL, NULL};
    ServerConfig server = {.name = COMMAND_SERVER,
                           .path_args = {true, {path_key, 1}},
                           .deletes = {true, {deleting, deletes}}};
    return authz_decide_subject(call, &(ToolCall){.server = &server,
                                                  .tool = call->tool->name,
                                                  .arguments = call->arguments,
                                                  .read_only = !call->may_write,
                                                  .agents_own = true,
                                                  .roots = strings_list(&roots),
                                                  .writable = strings_list(&writable),
                                                  .scope = call->session->scope});
}

/* The hook keeps these out of a search, since the broker cannot look at files. */
static void add_protected(Buf *result) {
    json_open(result, "structuredContent", '{');
    json_open(result, "protected", '{');
    json_add_text(result, "workspace", broker.ctx.workspace);
    json_add_text(result, "home", broker.ctx.home);
    json_add_list(result, "own", strings_list(&broker.ctx.own));
    json_add_list(result, "protect", strings_list(&broker.config->protect));
    json_add_bool(result, "allowEnvFiles", broker.config->allow_env_files);
    buf_puts(result, "}}");
}

/* No monitor sees that tool, so the hook journals what it writes in these folders. */
static void add_journal_terms(const Call *call, Buf *result) {
    SCOPED(Strings) folders = {0};
    strings_add(&folders, broker.ctx.workspace);
    strings_add_all(&folders, strings_list(&call->session->may_write));
    json_open(result, "structuredContent", '{');
    json_open(result, "journal", '{');
    json_add_text(result, "callId", call->call_id.text);
    json_add_list(result, "folders", strings_list(&folders));
    json_add_number(result, "bytes", broker.config->undo.bytes);
    json_add_number(result, "keepMs", broker.config->undo.keep_ms);
    buf_puts(result, "}}");
}

Step hook_release_file(Call *call) {
    SCOPED(Buf) result = {0};
    call->sent = true;
    buf_putc(&result, '{');
    result_add_text(&result, str("Permitted. The agent's own tool carries this out."));
    if (call->may_write)
        add_journal_terms(call, &result);
    else
        add_protected(&result);
    buf_putc(&result, '}');
    return call_finish_text(call, STATUS_OK, buf_str(&result));
}

/* ---- People ---- */

uint64_t hook_approval_ms(const Call *call) {
    double given = json_double(json_get(call->meta, "postern/answerWithinMs"), -1);
    if (!hook_is_caller(call) || given < 0)
        return call->timeouts.approval;
    double left = given - (double)(clock_us() - call->started_us) / 1000;
    return (uint64_t)MIN(MAX(left, 0), (double)call->timeouts.approval);
}

/* Only for a command: of a file call, the log would never learn whether the person agreed. And a
 * hosted agent could answer for the person. */
bool hook_can_ask(const Call *call) {
    return hook_is_caller(call) && call->command && broker.config->elicit == ELICIT_ALL &&
           !call->session->run->hosted && json_is_true(json_get(call->meta, "postern/canAsk"));
}

/* ---- Commands ---- */

bool hook_is_held(const Call *call) {
    return call->hook.origin == call->session;
}

static void answer_with_ticket(Call *call) {
    Buf *out = session_output(call->session, call->channel);
    random_hex(call->hook.ticket, sizeof(call->hook.ticket));
    rpc_open_result(out, json_raw(call->id));
    json_add_text(out, "ticket", call->hook.ticket);
    AUTO_FREE char *question =
        call->hook.agent_asks ? xprintf("Postern: %s", call->pass.authz.decision.reason) : NULL;
    json_add_text(out, "ask", question);
    rpc_close(out);
}

Step hook_hold(Call *call) {
    if (!call->command || !hook_is_caller(call))
        return STEP_GO;
    if (!call->hook.origin) {
        answer_with_ticket(call);
        call->unanswered = true;
        call->hook.origin = call->session;
        call->session->held_commands++;
    }
    return call_waited(call, HOLD_MS)
               ? call_fail(call, STATUS_CANCELLED, "The agent never started this command.")
               : STEP_WAIT;
}

static Call *find_held(const Run *run, const Json *ticket) {
    TAILQ_EACH_SAFE (session, &sessions, entry) {
        if (session->run != run || !session->held_commands)
            continue;
        TAILQ_EACH_SAFE (call, &session->calls, entry)
            if (hook_is_held(call) && call->state != CALL_REPLYING &&
                json_string_is(ticket, call->hook.ticket))
                return call;
    }
    return NULL;
}

static void move_call(Call *call, AgentSession *to) {
    AgentSession *from = call->session;
    TAILQ_REMOVE(&from->calls, call, entry);
    from->call_count--;
    from->call_bytes -= call->bytes;
    TAILQ_INSERT_TAIL(&to->calls, call, entry);
    to->call_count++;
    to->call_bytes += call->bytes;
    call->session = to;
    free(to->client);
    to->client = from->client ? xstrdup(from->client) : NULL;
}

bool hook_take_over(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    const Json *ticket = json_get(json_get(rpc->params, "_meta"), "postern/ticket");
    Call *call =
        ticket && session->verb == SESSION_VERB_EXEC ? find_held(session->run, ticket) : NULL;
    const Json *arguments = json_get(rpc->params, "arguments");
    if (!call || !arguments || !json_equal(call->arguments, arguments))
        return false;
    move_call(call, session);
    json_doc_clear(&call->id_doc);
    call->id = json_keep(&call->id_doc, rpc->id);
    call->channel = channel;
    call->unanswered = false;
    /* The agent starts it only if the person agreed, and only the agent knows the ticket. */
    if (call->hook.agent_asks)
        approval_take_answer(call, ANSWER_YES);
    call->hook.agent_asks = false;
    call_rewind(call);
    call_advance(call);
    return true;
}

void hook_clear(Hook *hook) {
    if (hook->file_tool)
        tool_unref(hook->file_tool);
    if (hook->origin)
        session_note_hold_ended(hook->origin);
}
