/* Which tool a call means, and whether this run may call it now with these arguments. */
#include "broker/daemon/call/call.h"

#define MAX_NAME_BYTES 256

void find_take_name(Call *call, const Json *request) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) visible = {0};
    const Json *arguments = json_get(request, "arguments");
    /* No tool's name is this long, or has a character that is escaped here. */
    buf_put_visible(&visible,
                    str_head(json_string(json_get(request, "name"), &scratch), MAX_NAME_BYTES));
    free(call->name);
    call->name = buf_take(&visible);
    call->arguments = json_is(arguments, JSON_OBJECT) ? arguments : NULL;
}

static Step refuse_unknown(Call *call) {
    return call_fail(call, STATUS_DENIED,
                     "There is no tool named %s in this run. Use a name from your list of tools.",
                     call->name);
}

static bool is_held(const RunServer *run_server, const char *name) {
    VEC_EACH (tool, &run_server->held)
        if (streq(name_usual(run_server->prefix, *tool).text, name) &&
            view_may_show(run_server, *tool))
            return true;
    return false;
}

static Step refuse_absent(Call *call) {
    VEC_EACH (run_server, &call->session->run->servers) {
        const ServerConfig *server = config_server(broker.config, run_server->name);
        if (!server || !name_may_be_from(call->name, run_server->prefix))
            continue;
        if (is_held(run_server, call->name))
            return call_fail(call, STATUS_DENIED,
                             "%s is held, because it is new or has changed since its server was "
                             "pinned. The user can check `postern pins`, run `postern pins accept "
                             "%s`, and start a new session.",
                             call->name, run_server->name);
        /* A hidden tool gets whichever answer a name that does not exist would get. */
        const char *own_name = call->name + MIN(strlen(run_server->prefix), strlen(call->name));
        if (run_server->state != RUN_SERVER_FAILED || !run_server->prefix[0] ||
            !(view_may_show(run_server, own_name) || view_may_show(run_server, "")))
            continue;
        const Binding *binding = bindings_find(&call->session->bindings, run_server->name);
        call->timeout_layer = run_server->timed_out;
        return call_fail(call, run_server->timed_out ? STATUS_TIMEOUT : STATUS_FAILED,
                         "The server %s is not available: %s\n%s", run_server->name,
                         run_server->problem,
                         binding && binding->upstream ? "You may try again later."
                                                      : "Only the user can mend that.");
    }
    return refuse_unknown(call);
}

static bool is_from_app_host(const Call *call) {
    return !call->once.unwrapped && mcp_extension(relay_agent_abilities(call), MCP_APPS);
}

/* Only a host that knows MCP Apps keeps its model from a page's tools. A person may call them. */
static bool may_be_from_model(const Call *call) {
    return !call->explain && !is_from_app_host(call) &&
           (call->session->is_agent || session_is_inner(call->session) ||
            call->session->run->hosted || call->once.unwrapped);
}

static Step check_entry(Call *call) {
    const RunTool *entry = call->target;
    const RunServer *run_server = entry->run_server;
    const ServerConfig *server = config_server(broker.config, run_server->name);
    const Binding *binding = bindings_find(&call->session->bindings, run_server->name);
    /* Where a role hides it, `explain` goes on to say so. */
    bool hidden = !server ? !entry->was_shown
                          : entry->exposure == EXPOSURE_HIDDEN &&
                                (!call->explain ||
                                 server_exposure(server, entry->tool->name) == EXPOSURE_HIDDEN);
    hidden |= !entry->tool->for_model && may_be_from_model(call);
    call->timeouts = server && !hidden ? server_tool_timeouts(server, entry->tool->name)
                                       : broker.config->timeouts;
    call->may_write = !entry->read_only || (server && !server->read_only.given &&
                                            conduct_is_distrusted(server->name, entry->tool->name));
    if (find_time_left(call) == STEP_ENDED)
        return STEP_ENDED;
    call->refused_by = "visibility";
    if (hidden)
        return refuse_absent(call);
    if (!server || !binding)
        return call_fail(call, STATUS_DENIED, "The server %s is no longer enabled.",
                         run_server->name);
    if (entry->exposure == EXPOSURE_DEFERRED && !entry->loaded && !call->explain &&
        !session_is_inner(call->session) &&
        !(run_server->has_apps && entry->tool->for_app && is_from_app_host(call)))
        return call_fail(call, STATUS_DENIED,
                         "%s is not loaded. Find it with search_mcp_tools, then call it again.",
                         call->name);
    if (!binding->upstream)
        return call_fail(call, STATUS_FAILED, "The server %s is off: %s", run_server->name,
                         binding->problem);
    if (!streq(binding->upstream->identity, run_server->identity))
        return call_fail(call, STATUS_DENIED,
                         "The program behind the server %s has changed since this run began. A "
                         "new session can use it.",
                         run_server->name);
    return STEP_GO;
}

/* A server that could have the tool may still be starting. */
static bool must_wait(Call *call, const char *name) {
    Run *run = call->session->run;
    if (!call->once.wanted)
        run_want(run, name);
    call->once.wanted = true;
    return name || !call->session->is_agent ? !run_settled(run, name)
                                            : run_listing_wait_ms(run) > 0;
}

static Step find_builtin(Call *call) {
    call->tool = builtin_tool(call->builtin);
    if (call->builtin != BUILTIN_COMMAND && call->builtin != BUILTIN_JOB)
        return must_wait(call, NULL) ? STEP_WAIT : STEP_GO;
    call->may_write = call->builtin == BUILTIN_COMMAND || manage_job_writes(call);
    if (broker.config->commands_enabled && (call->session->run->view.commands || call->explain))
        return STEP_GO;
    if (call->session->is_agent)
        return refuse_unknown(call);
    return call_fail(call, STATUS_DENIED, "%s",
                     broker.config->commands_enabled
                         ? "None of your roles (permissions.roles) may use run_command."
                         : "Commands are switched off (commands.enabled).");
}

static Step find_offer(Call *call) {
    if (find_valid_arguments(call) == STEP_ENDED)
        return STEP_ENDED;
    call->refused_by = "visibility";
    Step step = !call->run_server && must_wait(call, NULL) ? STEP_WAIT : route_find(call);
    if (step != STEP_GO || !call->run_server)
        return step;
    if (!run_server_upstream(call->run_server, &call->session->bindings) ||
        !view_may_show(call->run_server, call->tool->name))
        return call_fail(call, STATUS_DENIED, "The server %s is no longer enabled.",
                         call->run_server->name);
    call->timeouts = server_tool_timeouts(config_server(broker.config, call->run_server->name),
                                          call->tool->name);
    return STEP_GO;
}

static Step unwrap(Call *call) {
    call->tool = builtin_tool(BUILTIN_CALL);
    if (find_valid_arguments(call) == STEP_ENDED)
        return STEP_ENDED;
    find_take_name(call, call->arguments);
    call->once.validated = false;
    call->once.unwrapped = true;
    call->tool = NULL;
    return STEP_AGAIN;
}

static void limit_to_run(Call *call) {
    uint64_t spent = clock_wall_ms() - MIN(clock_wall_ms(), call->session->run->started_wall_ms);
    uint64_t limit = call->explain ? 0 : call->timeouts.run;
    call->due_ms[DEADLINE_RUN] = limit ? clock_ms() + limit - MIN(spent, limit) : 0;
}

Step find_tool(Call *call) {
    Run *run = call->session->run;
    call->refused_by = "visibility";
    if (!run->ready)
        return call_waited(call, PEER_WAIT_MS)
                   ? call_fail(call, STATUS_FAILED, "The run's journal cannot be read. Try again.")
                   : STEP_WAIT;
    if (!call->has_sources)
        call->due_ms[DEADLINE_STAGE] = 0;
    call->view_hash = run->view.hash;
    if (call->method)
        return find_offer(call);
    call->builtin = builtin_named(call->name);
    if (call->builtin == BUILTIN_CALL)
        return call->once.unwrapped ? refuse_unknown(call) : unwrap(call);
    if (call->builtin)
        return find_builtin(call);
    if (hook_finds_file_tool(call))
        return STEP_GO;

    call->target = map_get(&run->by_name, str(call->name));
    if (!call->target && is_from_app_host(call))
        call->target = apps_find_tool(run, call->name);
    if (call->target) {
        call->tool = call->target->tool;
        call->run_server = call->target->run_server;
        return check_entry(call);
    }
    if (find_time_left(call) == STEP_ENDED)
        return STEP_ENDED;
    call->refused_by = "visibility";
    return must_wait(call, call->name) ? STEP_WAIT : refuse_absent(call);
}

Step find_time_left(Call *call) {
    call->refused_by = "run_time";
    call->due_ms[DEADLINE_RUN] = 0;
    const uint64_t max = call->session->run->max_ms;
    if (max && (!call->timeouts.run || call->timeouts.run > max))
        call->timeouts.run = max;
    if (!call->timeouts.run)
        return STEP_GO;
    limit_to_run(call);
    bool spent = call->due_ms[DEADLINE_RUN] && clock_ms() >= call->due_ms[DEADLINE_RUN];
    return spent ? call_time_out(call, "run", call->timeouts.run) : STEP_GO;
}

Step find_valid_arguments(Call *call) {
    static const Json none = {.data = "{}", .len = 2, .span = 1, .type = JSON_OBJECT};
    SCOPED(Buf) why = {0};
    call->refused_by = "schema";
    if (!call->once.validated &&
        !schema_check_arguments(call->tool->input, call->arguments ? call->arguments : &none,
                                &why)) {
        buf_putc(&why, '\n');
        schema_describe(call->tool->input, &why);
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "The arguments do not fit the schema of %s, so no call was made: %s\n"
                         "Correct them, and call again.",
                         call->name, why.data);
    }
    call->once.validated = true;
    call->refused_by = "undecided";
    return STEP_GO;
}
