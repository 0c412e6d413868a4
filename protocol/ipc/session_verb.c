#include "protocol/ipc/session_verb.h"

#include <string.h>

static const struct {
    const char *name;
    bool may_attach, works_in_run;
} verbs[SESSION_VERBS] = {
    [SESSION_VERB_NONE] = {""},
    [SESSION_VERB_STDIO] = {"stdio", .may_attach = true, .works_in_run = true},
    [SESSION_VERB_TOOLS] = {"tools", .may_attach = true, .works_in_run = true},
    [SESSION_VERB_CALL] = {"call", .may_attach = true, .works_in_run = true},
    [SESSION_VERB_EXEC] = {"exec", .may_attach = true, .works_in_run = true},
    [SESSION_VERB_HOOK] = {"hook", .may_attach = true, .works_in_run = true},
    [SESSION_VERB_EXPLAIN] = {"explain", .may_attach = true},
    [SESSION_VERB_REVIEW] = {"review", .may_attach = true},
    [SESSION_VERB_RUN] = {"run"},
    [SESSION_VERB_HTTP] = {"http"},
    [SESSION_VERB_SHARED_PROXY] = {"carry"},
};

const char *session_verb_name(SessionVerb verb) {
    return verbs[verb].name;
}

SessionVerb session_verb_named(const char *name) {
    for (SessionVerb verb = SESSION_VERB_NONE; verb < SESSION_VERBS; verb++)
        if (strcmp(verbs[verb].name, name) == 0)
            return verb;
    return SESSION_VERB_NONE;
}

bool session_verb_is_valid(uint64_t verb) {
    return verb > SESSION_VERB_NONE && verb < SESSION_VERBS;
}

bool session_verb_may_attach(uint64_t verb) {
    return session_verb_is_valid(verb) && verbs[verb].may_attach;
}

bool session_verb_works_in_run(uint64_t verb) {
    return session_verb_is_valid(verb) && verbs[verb].works_in_run;
}
