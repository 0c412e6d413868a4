#include "supervisor/cli/hook/settings.h"

#define AGENT_WAITS_SECONDS 90

static const HookTool claude_tools[] = {
    {"Bash", TOOL_SHELL},
    {"Monitor", TOOL_SHELL},
    {"PowerShell", TOOL_SHELL},
    {"Read", TOOL_READ, "file_path"},
    {"Glob", TOOL_READ, NULL, "path", "pattern"},
    {"Grep", TOOL_READ, NULL, "path", "glob", SEARCH_EXCLUDE_GLOB},
    {"Write", TOOL_WRITE, "file_path"},
    {"Edit", TOOL_WRITE, "file_path"},
    {"MultiEdit", TOOL_WRITE, "file_path"},
    {"NotebookEdit", TOOL_WRITE, "notebook_path"},
    {0},
};

static const HookTool codex_tools[] = {
    {"Bash", TOOL_SHELL},
    {"apply_patch", TOOL_PATCH, "command"},
    {"view_image", TOOL_READ, "path"},
    {0},
};

static const HookTool gemini_tools[] = {
    {"run_shell_command", TOOL_SHELL, NULL, "dir_path"},
    {"read_file", TOOL_READ, "file_path"},
    {"read_many_files", TOOL_READ, NULL, NULL, "include", SEARCH_EXCLUDE_LIST},
    {"list_directory", TOOL_READ, NULL, "dir_path"},
    {"glob", TOOL_READ, NULL, "dir_path", "pattern"},
    {"grep_search", TOOL_READ, NULL, "dir_path", "include_pattern", SEARCH_REFUSED},
    {"search_file_content", TOOL_READ, NULL, "dir_path", "include", SEARCH_REFUSED},
    {"write_file", TOOL_WRITE, "file_path"},
    {"replace", TOOL_WRITE, "file_path"},
    {0},
};

static const HookTool opencode_tools[] = {
    {"bash", TOOL_SHELL, NULL, "workdir"},
    {"read", TOOL_READ, "filePath"},
    {"lsp", TOOL_READ, "filePath"},
    {"list", TOOL_READ, NULL, "path"},
    {"glob", TOOL_READ, NULL, "path", "pattern"},
    {"grep", TOOL_READ, NULL, "path", "include", SEARCH_REFUSED},
    {"write", TOOL_WRITE, "filePath"},
    {"edit", TOOL_WRITE, "filePath"},
    {"multiedit", TOOL_WRITE, "filePath"},
    {"apply_patch", TOOL_PATCH, "patchText"},
    {0},
};

static const HookAgent agents[] = {
    {"claude", ".claude/settings.json", "PreToolUse", "UserPromptSubmit", "CLAUDE_PROJECT_DIR", 1,
     claude_tools, true},
    {"codex", ".codex/hooks.json", "PreToolUse", "UserPromptSubmit", NULL, 1, codex_tools, true},
    {"gemini", ".gemini/settings.json", "BeforeTool", "BeforeAgent", "GEMINI_PROJECT_DIR", 1000,
     gemini_tools},
    {"opencode", NULL, "tool.execute.before", "chat.message", NULL, 1, opencode_tools},
};

const HookAgent *hook_agent(const char *name) {
    for (size_t i = 0; i < COUNT(agents); i++)
        if (streq(agents[i].name, name))
            return &agents[i];
    return NULL;
}

static void add_event(cJSON *settings, const HookAgent *agent, const char *event,
                      const char *matcher, const char *command) {
    cJSON *group = must(cJSON_CreateObject()), *hook = must(cJSON_CreateObject());
    cJSON_AddItemToArray(cJSON_AddArrayToObject(settings, event), group);
    if (matcher)
        cJSON_AddStringToObject(group, "matcher", matcher);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(group, "hooks"), hook);
    cJSON_AddStringToObject(hook, "type", "command");
    cJSON_AddStringToObject(hook, "command", command);
    cJSON_AddNumberToObject(hook, "timeout", AGENT_WAITS_SECONDS * agent->ticks_per_second);
    if (matcher && agent->blocks_on_failure)
        cJSON_AddStringToObject(hook, "onFailure", "block");
}

cJSON *hook_settings(const HookAgent *agent, const char *command) {
    SCOPED(Buf) matcher = {0};
    for (const HookTool *tool = agent->tools; tool->name; tool++)
        buf_printf(&matcher, "%s%s", matcher.len ? "|" : "^(", tool->name);
    buf_puts(&matcher, ")$");
    /* Only status 2 blocks, and a shell that cannot find Postern gives 127. */
    AUTO_FREE char *blocking = xprintf("%s || exit 2", command);
    cJSON *settings = must(cJSON_CreateObject());
    add_event(settings, agent, agent->tool_event, matcher.data, blocking);
    add_event(settings, agent, agent->prompt_event, NULL, command);
    return settings;
}
