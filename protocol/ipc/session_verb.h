/* What a session was opened for. Messages carry the number, and records the name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum SessionVerb {
    SESSION_VERB_NONE,
    /* The commands of these names. */
    SESSION_VERB_STDIO,
    SESSION_VERB_TOOLS,
    SESSION_VERB_CALL,
    SESSION_VERB_EXEC,
    SESSION_VERB_HOOK,
    SESSION_VERB_EXPLAIN,
    SESSION_VERB_REVIEW,
    /* Only the supervisor opens these. */
    SESSION_VERB_RUN,          /* keeps the run of `postern run` open */
    SESSION_VERB_HTTP,         /* a caller of the HTTP endpoint */
    SESSION_VERB_SHARED_PROXY, /* another broker's way to a global server */
    SESSION_VERBS
} SessionVerb;

const char *session_verb_name(SessionVerb verb);
/* SESSION_VERB_NONE for any other word. */
SessionVerb session_verb_named(const char *name);

/* These take the number as a peer sent it. */
bool session_verb_is_valid(uint64_t verb);
/* Whether a command may ask for it on the control socket. */
bool session_verb_may_attach(uint64_t verb);
/* Whether it may from inside the sandbox of `postern run`. */
bool session_verb_works_in_run(uint64_t verb);
