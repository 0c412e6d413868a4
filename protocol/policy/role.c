#include "protocol/policy/role.h"

#include <fnmatch.h>

WorkspaceContext workspace_context_with_caller(const WorkspaceContext *ctx, const Caller *caller) {
    WorkspaceContext copy = *ctx;
    copy.caller = caller && caller->user ? caller : NULL;
    return copy;
}

static Caller caller_of(const WorkspaceContext *ctx) {
    return ctx->caller ? *ctx->caller : (Caller){ctx->user, ctx->groups};
}

static bool role_is_held(const CallerRole *role, const WorkspaceContext *ctx) {
    const Caller caller = caller_of(ctx);
    List users = strings_list(&role->users);
    bool named = list_has(strings_list(&caller.roles), role->name);
    if (named || caller.roles_alone)
        return named;
    if (list_has(users, caller.user) || list_has(users, "*"))
        return true;
    VEC_EACH (group, &role->groups)
        if (list_has(strings_list(&caller.groups), *group))
            return true;
    return false;
}

static bool any_matches(const Strings *globs, const char *name) {
    VEC_EACH (glob, globs)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

/* Whoever lists a server, and then some of its tools, means those tools alone. */
static bool role_lists(const CallerRole *role, const char *server, const char *tool) {
    VEC_EACH (entry, &role->tools)
        if (fnmatch(entry->server, server, 0) == 0 && fnmatch(entry->tool, tool, 0) == 0)
            return true;
    return any_matches(&role->servers, server) && !any_matches(&role->narrowed, server);
}

bool roles_allow(const Config *config, const WorkspaceContext *ctx, const char *server,
                 const char *tool) {
    VEC_EACH (role, &config->roles)
        if (role_is_held(role, ctx) && role_lists(role, server, tool))
            return true;
    return config->roles.count == 0;
}

char *roles_describe(const Config *config, const WorkspaceContext *ctx) {
    SCOPED(Buf) held = {0};
    VEC_EACH (role, &config->roles)
        if (role_is_held(role, ctx))
            buf_printf(&held, "%s%s", held.len ? ", " : "", role->name);
    return xprintf("the roles of user %s (%s)", caller_of(ctx).user, held.len ? held.data : "none");
}
