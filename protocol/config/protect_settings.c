/* What a config and an environment may say about protected files. */
#include "protocol/config/protect.h"

#include "protocol/config/pattern.h"

/* What each variable names lies at `usual` in the home while the variable is not set. */
static const struct {
    const char *variable, *usual;
} movers[] = {
    {"CLAUDE_CONFIG_DIR", ".claude"},
    {"CODEX_HOME", ".codex"},
    {"GEMINI_CLI_HOME", ""},
    {"COPILOT_HOME", ".copilot"},
    {"CURSOR_CONFIG_DIR", ".cursor"},
    {"OPENCODE_CONFIG_DIR", ".config/opencode"},
    {"OPENCODE_CONFIG", ".config/opencode"},
    {"MCP_REMOTE_CONFIG_DIR", ".mcp-auth"},
    {"XDG_CONFIG_HOME", ".config"},
    {"XDG_DATA_HOME", ".local/share"},
    {"XDG_CACHE_HOME", ".cache"},
    {"AZURE_CONFIG_DIR", ".azure"},
    {"CARGO_HOME", ".cargo"},
    {"CLOUDSDK_CONFIG", ".config/gcloud"},
    {"DOCKER_CONFIG", ".docker"},
    {"GH_CONFIG_DIR", ".config/gh"},
    {"GNUPGHOME", ".gnupg"},
    {"GRADLE_USER_HOME", ".gradle"},
    {"HF_HOME", ".cache/huggingface"},
    {"PASSWORD_STORE_DIR", ".password-store"},
};

const char *protect_usual_place(const char *assignment) {
    const Str name = {assignment, strcspn(assignment, "=")};
    for (size_t i = 0; name.data[name.len] && i < COUNT(movers); i++)
        if (str_equal(name, str(movers[i].variable)))
            return movers[i].usual;
    return NULL;
}

bool protect_is_moved_by(const char *assignment) {
    return protect_usual_place(assignment) != NULL;
}

bool protect_pattern_check(const char *pattern, Error *error) {
    AUTO_FREE char *copy = xstrdup(pattern);
    size_t parts = 0;
    if (pattern[0] == '!' || strchr(pattern, '{'))
        return error_set(error, "a protected path takes the wildcards *, **, ? and [ ], but no "
                                "exceptions, braces or variables");
    if (pattern[0] == '~' && !path_is_in_home(pattern))
        return error_set(error, "only ~/ stands for a home folder; write the full path");
    for (char *rest = copy, *part; (part = strsep(&rest, "/")); parts++)
        if (streq(part, ".."))
            return error_set(error, "a protected path cannot hold \"..\"; write the full path");
    return parts <= PROTECT_MAX_PARTS ||
           error_set(error, "a protected path has at most %d parts", PROTECT_MAX_PARTS);
}

/* As in .gitignore, a slash at the end does not tie a name to the top. */
bool protect_is_bare_name(const char *pattern) {
    const char *slash = strchr(pattern, '/');
    return (!slash || !slash[1]) && !streq(pattern, ".") && !streq(pattern, "./");
}

bool protect_pattern_anchor(const char *pattern, const char *folder, Strings *patterns,
                            Error *error) {
    AUTO_FREE char *base = glob_escape(folder);
    AUTO_FREE char *anchored =
        pattern[0] == '/' || path_is_in_home(pattern)
            ? xstrdup(pattern)
            : xprintf("%s/%s%s", base, protect_is_bare_name(pattern) ? PROTECT_ANY_DEPTH "/" : "",
                      pattern);
    size_t parts = 0;
    for (const char *slash = anchored; (slash = strchr(slash, '/')); slash++)
        parts++;
    if (parts > PROTECT_MAX_PARTS)
        return error_set(error, "the protected path %s has more than %d parts", anchored,
                         PROTECT_MAX_PARTS);
    strings_add_owned(patterns, steal(&anchored));
    return true;
}
