#include "protocol/secrets/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

struct SecretNames {
    const Protections *protections;
    const char *workspace, *top;
    /* The last part of each pattern, by its first byte in lower case. Wildcards come under 0. */
    Strings endings[UCHAR_MAX + 1];
};

static int first_byte(const char *name) {
    return tolower((unsigned char)name[0]);
}

SecretNames *secret_names_new(const Protections *protections, const char *workspace,
                              const char *top) {
    SecretNames *names = NEW(SecretNames);
    SCOPED(Strings) endings = {0};
    names->protections = protections;
    names->workspace = workspace;
    names->top = top;
    protections_hidden_names(protections, top, &endings);
    LIST_EACH (ending, strings_list(&endings))
        strings_add_once(&names->endings[strchr("*?[\\", ending[0]) ? 0 : first_byte(ending)],
                         ending);
    return names;
}

void secret_names_free(SecretNames *names) {
    for (size_t i = 0; names && i < COUNT(names->endings); i++)
        strings_clear(&names->endings[i]);
    free(names);
}

static bool matches_any(const Strings *globs, const char *name) {
    VEC_EACH (glob, globs)
        if (fnmatch(*glob, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool secret_names_may_match(const SecretNames *names, const char *name) {
    return matches_any(&names->endings[first_byte(name)], name) ||
           matches_any(&names->endings[0], name);
}

/* What is secret at the top of the workspace is so in each of the repository's other projects. */
static bool is_secret_in_sibling(const SecretNames *names, const char *path) {
    for (const char *rest = path + strlen(names->top); rest; rest = strchr(rest + 1, '/')) {
        AUTO_FREE char *moved = xprintf("%s%s", names->workspace, rest);
        if (protections_check(names->protections, moved, false, false))
            return true;
    }
    return false;
}

Secrecy secret_names_judge(const SecretNames *names, const char *path) {
    if (path_within(names->workspace, path))
        return SECRECY_NONE;
    const bool inside = path_within(path, names->workspace);
    if (!protections_check(names->protections, path, false, false))
        return !inside && is_secret_in_sibling(names, path) ? SECRECY_ALWAYS : SECRECY_NONE;
    return inside && protections_find(names->protections, path, true).kind == PROTECTED_ENV_FILE
               ? SECRECY_BY_CONTENT
               : SECRECY_ALWAYS;
}

/* Those at the top of the workspace are found by their names. */
bool secret_names_is_settings(const SecretNames *names, const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    const ProtectedKind by_name = protections_find_below(names->protections, path, true).kind;
    return by_name >= PROTECTED_SETTINGS && !streq(folder, names->workspace) &&
           !strstr(folder, "/node_modules") &&
           !protections_find_below(names->protections, path, false).kind;
}
