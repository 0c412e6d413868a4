/* The agents that `postern hook` serves, and the settings that make each of them call it. */
#pragma once

#include "protocol/json/splice.h"

/* Below the shortest time that any of them gives a hook by default. */
#define HOOK_DEFAULT_SECONDS 55

typedef enum ToolKind {
    TOOL_SHELL,
    TOOL_READ,
    TOOL_WRITE,
    TOOL_PATCH,
} ToolKind;

/* How protected files are kept out of a tool that shows what is in the files below a folder. */
typedef enum SearchKind {
    SEARCH_NONE,
    SEARCH_EXCLUDE_GLOB,     /* "glob" takes ripgrep's globs, between spaces */
    SEARCH_EXCLUDE_ONE_GLOB, /* the tool's one glob is free */
    SEARCH_EXCLUDE_LIST,     /* "exclude" takes a list of globs */
    SEARCH_REFUSED,          /* it cannot leave a file out */
} SearchKind;

/* One of an agent's built-in tools, and the keys of its input that say where it acts. */
typedef struct HookTool {
    const char *name;
    ToolKind kind;
    const char *file;     /* required */
    const char *folder;   /* the agent's current one, if this is absent */
    const char *patterns; /* one glob or a list, from that folder */
    SearchKind search;
} HookTool;

typedef struct HookAgent {
    const char *name;
    const char *settings_file; /* below the home folder; NULL if it has a plugin instead */
    const char *tool_event, *prompt_event;
    const char *project_variable; /* names the folder that it was started in; may be NULL */
    unsigned ticks_per_second;    /* the unit of a hook's timeout */
    const HookTool *tools;        /* up to one with no name */
    bool blocks_on_failure;       /* it can be told to, for a hook that crashes or times out */
} HookAgent;

/* Below the folder for configs. Its text is in opencode's profile. */
#define OPENCODE_PLUGIN "opencode/plugins/postern.js"

/* NULL unless it is claude, codex, gemini or opencode. */
const HookAgent *hook_agent(const char *name);
/* The value of "hooks" in the agent's settings file. `command` is shell text, such as
 * "postern hook claude". */
cJSON *hook_settings(const HookAgent *agent, const char *command);
