#include "protocol/policy/beside.h"

bool path_is_beside(const WorkspaceContext *ctx, const char *path) {
    AUTO_FREE char *parent = path_parent(ctx->workspace);
    LIST_EACH (base, LIST(ctx->home, parent))
        if (path_within(path, base) && !list_has(LIST("/", "/tmp"), base))
            return path[strlen(base)] && path[strlen(base) + 1] != '.' &&
                   !path_within(ctx->workspace, path);
    return false;
}

char *path_beside_top(const WorkspaceContext *ctx, const char *path) {
    char *top = xstrdup(path);
    for (;;) {
        char *parent = path_parent(top);
        const bool is_top = path_within(ctx->workspace, parent) || streq(parent, ctx->home);
        free(is_top ? parent : top);
        if (is_top)
            return top;
        top = parent;
    }
}
