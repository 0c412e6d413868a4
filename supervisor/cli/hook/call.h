/* One call of an agent's built-in tool, as its hook was told of it. */
#pragma once

#include "supervisor/cli/hook/settings.h"
#include "supervisor/cli/options.h"

typedef struct HookCall {
    const Options *options; /* for its session */
    const HookAgent *agent;
    const HookTool *tool;
    const Json *event, *input;
    const char *folder; /* where the tool acts */
    uint64_t due_ms;
} HookCall;

/* Each is true if the call may go ahead. What the agent is to be told is then in `answer`. */
bool hook_command(const HookCall *call, Buf *answer, Error *error);
bool hook_file(const HookCall *call, Buf *answer, Error *error);
/* The same for a search of `paths`, its folder first, that the broker permitted with `reply`. */
bool hook_guard_search(const HookCall *call, List paths, const char *reply, Buf *answer,
                       Error *error);
/* Saves the files that a tool is about to write, by the broker's `reply`. */
bool hook_journal(const HookCall *call, List paths, const char *reply, Error *error);
/* Whether a SEARCH_REFUSED tool that starts in the folder `start` reads none of these files. */
bool hook_search_skips(const HookCall *call, const char *start, List paths);

/* Makes the call in the broker, and returns the result as JSON. A refusal is printed, and fails
 * with an empty error. `meta` is members for the request's `_meta`. */
char *hook_submit(const HookCall *call, const char *tool, Str arguments, Buf *meta, Error *error);
/* `path` as an agent in `folder` means it. */
char *hook_path(const char *folder, const char *path);
/* The member as text. Fails if it is absent, empty, or not plain text. */
char *hook_text(const Json *object, const char *key, Error *error);
