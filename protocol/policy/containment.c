#include "protocol/policy/containment.h"

#include "protocol/config/hosts.h"

#define NOT_CONTAINED "Commands do not run unasked here, because "

static const char *obstacle_in(const Config *config, const WorkspaceContext *ctx) {
    if (!config->commands_sandbox.enabled)
        return "commands.sandbox is false";
    if (config->commands_sandbox.network)
        return "commands.sandbox.network is true. A list of hosts in its place would change that";
    if (path_within(ctx->home, ctx->workspace))
        return "the workspace holds the user's home folder. Starting in a project's folder would "
               "change that";
    return NULL;
}

/* What was given to commands while each was asked about is not given to all of them unasked. */
static const char *reach_of(const SandboxConfig *sandbox, bool secret_in_env) {
    VEC_EACH (host, &sandbox->hosts)
        if (!streq(*host, HOSTS_REGISTRIES))
            return "commands.sandbox.network gives them a host";
    return secret_in_env ? "commands.env or commands.sandbox.credentials gives them a secret"
                         : NULL;
}

bool containment_holds(const Config *config, const WorkspaceContext *ctx, ContainmentFacts facts,
                       Buf *why_not) {
    if (config->unmatched >= UNMATCHED_ASK)
        return false;
    const char *obstacle = obstacle_in(config, ctx);
    const char *reach = config->unmatched == UNMATCHED_CONTAIN
                            ? NULL
                            : reach_of(&config->commands_sandbox, facts.secret_in_env);
    if (obstacle)
        buf_printf(why_not, NOT_CONTAINED "%s.", obstacle);
    else if (facts.missing[0])
        buf_printf(why_not,
                   NOT_CONTAINED "a protection is missing (%s). `postern doctor` has the fix.",
                   facts.missing);
    else if (reach)
        buf_printf(
            why_not,
            NOT_CONTAINED
            "%s. \"unmatched\": \"contain\" in permissions would let every command use it unasked.",
            reach);
    return !obstacle && !facts.missing[0] && !reach;
}
