/* A child's copy of its workspace's context. */
#include "protocol/config/config.h"

void workspace_context_init(WorkspaceContext *ctx, const Message_configure *message) {
    *ctx = (WorkspaceContext){
        .workspace = xstrdup(message->workspace),
        .user = xstrdup(message->user),
        .home = xstrdup(message->home),
        .cannot_approve = message->cannot_approve,
    };
    strings_add_all(&ctx->groups, message->groups);
    strings_add_all(&ctx->own, message->own);
    strings_add_all(&ctx->programs, message->programs);
    strings_add_all(&ctx->moved, message->moved);
}

void workspace_context_clear(WorkspaceContext *ctx) {
    free(ctx->workspace);
    free(ctx->user);
    free(ctx->home);
    strings_clear(&ctx->groups);
    strings_clear(&ctx->own);
    strings_clear(&ctx->programs);
    strings_clear(&ctx->moved);
    *ctx = (WorkspaceContext){0};
}
