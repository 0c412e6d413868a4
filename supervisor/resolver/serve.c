/* The supervisor's requests, one at a time. */
#include "protocol/config/template.h"
#include "protocol/redact/redact.h"
#include "supervisor/resolver/resolver.h"

static void replace(Strings *strings, List list) {
    strings_clear(strings);
    strings_add_all(strings, list);
}

static void begin(ResolverState *state, const Message_resolve_begin *request) {
    free(state->workspace);
    free(state->home);
    state->workspace = xstrdup(request->workspace);
    state->home = xstrdup(request->home);
    state->service = request->service;
    replace(&state->env, request->env);
    replace(&state->agent_env, request->agent_env);
    replace(template_files_with_text(), request->had_text);
    state->files_known = template_files_with_text()->count;
    fingerprint_salt_set(request->salt);
}

static bool on_peer_message(void *context UNUSED, Message *message) {
    if (message->type == MESSAGE_user_file_read)
        user_file_answer(&message->user_file_read);
    return message->type == MESSAGE_user_file_read;
}

static void on_peer_closed(void *context UNUSED, const char *fault) {
    exit(fault != NULL);
}

bool resolver_serve(void *context, Message *message) {
    const bool *is_users = context;
    const LinkHandler files = {on_peer_message, on_peer_closed};
    switch (message->type) {
    case MESSAGE_wire:
        resolver_state.peer = link_new(steal_fd(&message->wire.link), ROLE_RESOLVER, ROLE_RESOLVER,
                                       *is_users ? &files : NULL);
        return true;
    case MESSAGE_resolve_begin:
        begin(&resolver_state, &message->resolve_begin);
        return true;
    case MESSAGE_resolve_config:
        resolve_config(&message->resolve_config);
        return true;
    case MESSAGE_resolve_place:
        resolve_place(&message->resolve_place);
        return true;
    case MESSAGE_resolve_home:
        resolve_home(&message->resolve_home);
        return true;
    case MESSAGE_resolve_program:
        resolve_program(&message->resolve_program);
        return true;
    case MESSAGE_resolve_connector:
        resolve_connector(&message->resolve_connector);
        return true;
    case MESSAGE_resolve_audit:
        resolve_audit(&message->resolve_audit);
        return true;
    default:
        return false;
    }
}
