#include "supervisor/launcher/plan/user_places.h"

#include "protocol/config/pattern.h"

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

bool places_wants(const char *assignment) {
    AUTO_FREE char *name = str_dup((Str){assignment, strcspn(assignment, "=")});
    for (size_t i = 0; i < COUNT(movers); i++)
        if (streq(name, movers[i].variable))
            return true;
    return list_has(LIST("PWD", "HOME", "GIT_CONFIG_GLOBAL"), name);
}

const char *places_get(const Plan *plan, const char *variable) {
    const char *path = list_value(plan->launch->env, variable);
    return path && path[0] == '/' ? path : NULL;
}

char *places_find(const Plan *plan, const char *usual) {
    for (size_t i = 0; i < COUNT(movers); i++) {
        const char *moved = places_get(plan, movers[i].variable);
        const char *rest = moved ? path_after(usual, movers[i].usual) : NULL;
        if (rest) /* GOPATH is a list, and Go writes to its first folder */
            return xprintf("%.*s%s%s", (int)strcspn(moved, ":"), moved, *rest ? "/" : "", rest);
    }
    return path_join(plan->user_home, usual);
}
