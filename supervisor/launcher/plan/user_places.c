#include "supervisor/launcher/plan/user_places.h"

#include "supervisor/launcher/plan/look.h"

#define PREFIX "POSTERN_OUTSIDE_"

/* The first that is set and fits a path counts. */
static const struct {
    const char *variable, *usual;
} movers[] = {
    {"CARGO_HOME", ".cargo"},
    {"RUSTUP_HOME", ".rustup"},
    {"GOMODCACHE", "go/pkg/mod"},
    {"GOPATH", "go"},
    {"GRADLE_USER_HOME", ".gradle"},
    {"npm_config_cache", ".npm"},
    {"NPM_CONFIG_CACHE", ".npm"},
    {"NPM_CONFIG_USERCONFIG", ".npmrc"},
    {"PNPM_HOME", ".local/share/pnpm"},
    {"COREPACK_HOME", ".cache/node/corepack"},
    {"PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"},
    {"PIP_CACHE_DIR", ".cache/pip"},
    {"UV_CACHE_DIR", ".cache/uv"},
    {"XDG_CACHE_HOME", ".cache"},
    {"XDG_CONFIG_HOME", ".config"},
    {"XDG_DATA_HOME", ".local/share"},
};

static void inherit(Strings *env, const char *variable, const char *path) {
    if (path && path[0] == '/')
        strings_add_owned(env, xprintf(PREFIX "%s=%s", variable, path));
}

/* `spelt` may lead to a folder below `real`. */
static void inherit_spelling(Strings *env, const char *variable, const char *spelt,
                             const char *real) {
    AUTO_FREE char *path = xstrdup(spelt ?: "");
    for (; path[0] == '/' && !path_within(path, real); *strrchr(path, '/') = '\0') {
        AUTO_FREE char *resolved = look_realpath(path);
        if (resolved && streq(resolved, real)) {
            inherit(env, variable, path);
            return;
        }
    }
}

void places_inherit(Strings *env, List caller, const char *home, const char *workspace) {
    for (size_t i = 0; i < COUNT(movers); i++)
        inherit(env, movers[i].variable, look_variable(caller, movers[i].variable));
    inherit(env, "GIT_CONFIG_GLOBAL", look_variable(caller, "GIT_CONFIG_GLOBAL"));
    inherit_spelling(env, "HOME", look_variable(caller, "HOME"), home);
    inherit_spelling(
        env, "PWD", look_variable(caller, SPELT_WORKSPACE_VARIABLE) ?: look_variable(caller, "PWD"),
        workspace);
}

const char *places_get(const Plan *plan, const char *variable) {
    AUTO_FREE char *inherited = xprintf(PREFIX "%s", variable);
    const char *path =
        look_variable(plan->launch->env, variable) ?: look_variable(plan->launch->env, inherited);
    return path && path[0] == '/' ? path : NULL;
}

char *places_find(const Plan *plan, const char *usual) {
    for (size_t i = 0; i < COUNT(movers); i++) {
        const char *moved = places_get(plan, movers[i].variable);
        if (moved &&
            path_within(usual,
                        movers[i].usual)) /* GOPATH is a list, and Go writes to its first folder */
            return xprintf("%.*s%s", (int)strcspn(moved, ":"), moved,
                           usual + strlen(movers[i].usual));
    }
    return path_join(plan->user_home, usual);
}
