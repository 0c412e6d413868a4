/* Gathers what the policy needs to decide a call: resolved paths, then any saved grants. */
#include "broker/daemon/call/call.h"

#include <assert.h>

void authz_enter(Authz *authz, AuthzState next) {
    assert(next > authz->state);
    authz->state = next;
}

void authz_clear(Authz *authz) {
    pending_ipc_close(&authz->ipc);
    strings_clear(&authz->forms);
    VEC_EACH (grant, &authz->grants) {
        free((char *)grant->key);
        free((char *)grant->value.data);
    }
    vec_clear(&authz->grants);
    decision_clear(&authz->decision);
    free(authz->proposal);
    *authz = (Authz){0};
}

/* If the reviewer has gone, its successor is asked. */
static void on_resolved(void *context, Message *answer) {
    Call *call = context;
    pending_ipc_close(&call->pass.authz.ipc);
    if (!answer)
        return;
    strings_add_all(&call->pass.authz.forms, answer->paths_resolved.forms);
    authz_enter(&call->pass.authz, AUTHZ_RESOLVED);
    call_advance(call);
}

static Step resolve(Call *call, const ToolCall *subject) {
    Authz *authz = &call->pass.authz;
    SCOPED(Strings) paths = {0};
    bool resolved = authz->state >= AUTHZ_RESOLVED;
    policy_paths(broker.policy, subject, &paths);
    if (paths.count == 0 || (resolved && authz->forms.count == paths.count * PATH_FORMS))
        return STEP_GO;
    if (resolved)
        return call_fail(call, STATUS_FAILED,
                         "Its paths could not be checked, because Postern's reviewer answered "
                         "about other paths. Try again.");
    if (call_waited(call, PEER_WAIT_MS))
        return call_fail(call, STATUS_FAILED,
                         "Its paths could not be checked, because Postern's reviewer does not "
                         "answer. Try again in a moment.");
    if (authz->ipc.id || !broker.reviewer)
        return STEP_WAIT;
    uint64_t id = pending_ipc_open(&authz->ipc, ROLE_REVIEWER, on_resolved, call);
    Error error;
    /* If the reviewer has died unnoticed, the request is abandoned once its link closes. */
    if (!link_try_send(broker.reviewer,
                       MESSAGE_OF(paths_resolve, .id = id, .paths = strings_list(&paths)),
                       &error) &&
        error.code == ERROR_TOO_LARGE)
        return call_fail(call, STATUS_DENIED, "Its path arguments are too long to be checked.");
    return STEP_WAIT;
}

static void on_grants(void *context, const StoreEntry *entries, size_t count,
                      const char *problem UNUSED) {
    Call *call = context;
    call->pass.store_wait = NULL;
    for (size_t i = 0; i < count; i++)
        vec_push(&call->pass.authz.grants,
                 (StoreEntry){"",
                              xstrdup(entries[i].key),
                              {str_dup(entries[i].value), entries[i].value.len}});
    authz_enter(&call->pass.authz, AUTHZ_GRANTS_READ);
    call_advance(call);
}

/* Of all that such a request has, only the `file:` URI of a local server is a path. */
static ServerConfig for_method(const ServerConfig *server, const Json *params) {
    static char *uri_key[] = {"uri", NULL};
    SCOPED(Buf) scratch = {0};
    Str uri = json_string(json_get(params, "uri"), &scratch);
    bool is_file = uri.len >= 5 && strncasecmp(uri.data, "file:", 5) == 0;
    bool checks_paths = server->path_args.given ? server->path_args.names.count
                                                : server->sandbox.enabled && !server->remote;
    ServerConfig adjusted = *server;
    adjusted.path_args = (NameList){true, {uri_key, is_file && checks_paths}};
    return adjusted;
}

bool authz_allows(const AgentSession *session, const RunServer *run_server, const char *method,
                  const Json *params, Decision *decision) {
    SCOPED(Decision) unwanted = {0};
    const ServerConfig *server = config_server(broker.config, run_server->name);
    if (!server)
        return false;
    ServerConfig adjusted = for_method(server, NULL);
    decision = decision ? decision : &unwanted;
    policy_decide(broker.policy,
                  &(ToolCall){&adjusted, method, params, true, .scope = session->scope,
                              .caller = &session->run->caller},
                  &(Facts){0}, decision);
    return decision->effect == EFFECT_ALLOW;
}

Step authz_decide_subject(Call *call, const ToolCall *subject) {
    Authz *authz = &call->pass.authz;
    Step step = resolve(call, subject);
    if (step != STEP_GO)
        return step;
    Facts facts = {strings_list(&authz->forms), authz->grants.data, authz->grants.count,
                   call->explain};
    policy_decide(broker.policy, subject, &facts, &authz->decision);
    /* Read each time, so that a revoked grant is gone at once. Without them, a person is asked. */
    if (authz->decision.grant_could_allow && authz->state < AUTHZ_GRANTS_READ &&
        !call_waited(call, PEER_WAIT_MS)) {
        if (!call->pass.store_wait)
            call->pass.store_wait =
                store_read(broker.store, SPACE_GRANT, "", true, on_grants, call);
        return STEP_WAIT;
    }
    store_cancel(&call->pass.store_wait);
    authz->proposal = policy_propose_grant(broker.policy, subject, &facts, &authz->decision);
    authz_enter(authz, AUTHZ_DECIDED);
    call->may_write |= authz->decision.deletion;
    return STEP_GO;
}

static Step decide_tool(Call *call) {
    const RunServer *run_server = call->run_server;
    const Binding *binding = bindings_find(&call->session->bindings, run_server->name);
    if (!binding || !binding->upstream)
        return STEP_AGAIN;
    const ServerConfig *server = config_server(broker.config, run_server->name);
    ServerConfig adjusted;
    if (call->method)
        adjusted = for_method(server, call->arguments);
    ToolCall subject = {.server = call->method ? &adjusted : server,
                        .tool = call->tool->name,
                        .arguments = call->arguments,
                        .read_only = call->method || !call->may_write,
                        .cwd = binding->upstream->cwd,
                        .roots = strings_list(&binding->upstream->roots),
                        .writable = strings_list(&binding->upstream->writable),
                        .scope = call->session->scope,
                        .caller = &call->session->run->caller};
    return authz_decide_subject(call, &subject);
}

Step authz_decide(Call *call) {
    if (call->pass.authz.state == AUTHZ_DECIDED)
        return STEP_GO;
    if (call->run_server)
        return decide_tool(call);
    if (call->hook.file_tool)
        return hook_decide_file(call);
    if (call->builtin == BUILTIN_COMMAND)
        return command_decide(call);
    if (call->builtin == BUILTIN_JOB)
        return manage_job_decide(call);
    /* Listing and searching only show what the config and the caller's roles already expose. */
    call->pass.authz.decision =
        (Decision){.effect = EFFECT_ALLOW, .decided_by = "read_only", .rule = xstrdup("a listing")};
    authz_enter(&call->pass.authz, AUTHZ_DECIDED);
    return STEP_GO;
}
