#include "broker/daemon/catalog/builtin.h"

#define JSON_TEXT(...) #__VA_ARGS__

/* clang-format off */
static const struct {
    const char *name, *members;
} definitions[BUILTINS] = {
    [BUILTIN_LIST] = {"list_mcp_tools", JSON_TEXT(
        "description":"Lists more tools, with their schemas. Call them with call_mcp_tool.",
        "inputSchema":{"type":"object","properties":{
            "server":{"type":"string","description":"Only this server's tools"},
            "name":{"type":"string","description":"Only the tool with this exact name"},
            "offset":{"type":"integer","minimum":0,"description":"The last page's next_offset"}}},
        "annotations":{"readOnlyHint":true})},
    [BUILTIN_SEARCH] = {"search_mcp_tools", JSON_TEXT(
        "description":"Finds more tools by what they do, and loads them so that they can be called.",
        "inputSchema":{"type":"object","required":["query"],"properties":{
            "query":{"type":"string","description":"A few keywords, or a tool's name"},
            "limit":{"type":"integer","minimum":1,"description":"How many to load; 8 at most"}}},
        "annotations":{"readOnlyHint":true})},
    [BUILTIN_CALL] = {"call_mcp_tool", JSON_TEXT(
        "description":"Calls a tool that a listing or a search has found.",
        "inputSchema":{"type":"object","required":["name"],"additionalProperties":false,"properties":{
            "name":{"type":"string","description":"The tool's name, as it was found"},
            "arguments":{"type":"object","additionalProperties":true,"description":"As its inputSchema asks"}}})},
    [BUILTIN_HELD] = {"held_mcp_tools", JSON_TEXT(
        "description":"Names the tools that are withheld because they are new or have changed. To release them, the user checks `postern pins`, runs `postern pins accept`, and starts a new session.",
        "inputSchema":{"type":"object","properties":{}},
        "annotations":{"readOnlyHint":true})},
    [BUILTIN_COMMAND] = {"run_command", JSON_TEXT(
        "description":"Runs a shell command in a sandbox that has the workspace. Long output is cut in the middle.",
        "inputSchema":{"type":"object","required":["command"],"additionalProperties":false,"properties":{
            "command":{"type":"string","minLength":1},
            "cwd":{"type":"string","description":"A folder in the workspace; its root by default"},
            "timeout":{"type":"number","exclusiveMinimum":0,"description":"Seconds; up to 1800, unless the user has set a limit"},
            "background":{"type":"boolean","description":"Answer at once with a job for manage_job. For servers, watchers and dialogues"},
            "stdin":{"type":"string","description":"Its input"},
            "terminal":{"type":"boolean","description":"Give it a terminal in place of pipes"},
            "read":{"type":"array","maxItems":8,"items":{"type":"string","minLength":1,"maxLength":4095},"description":"Folders outside the workspace that it must read. The user is asked"},
            "write":{"type":"array","maxItems":8,"items":{"type":"string","minLength":1,"maxLength":4095},"description":"Those that it must write, which are made if missing"},
            "tools":{"type":"boolean","description":"Code mode: the command may call your MCP tools, and only what it prints comes back. Use it to loop over, filter or join large results in any language. `postern tools --json` lists tools with schemas. `postern call NAME JSON` prints one's text, and exits 1 on an error; - for JSON reads stdin, and --json prints the whole result"},
            "outside":{"type":"boolean","description":"Run it with no sandbox, as for docker or gh. The user is asked each time"}}})},
    [BUILTIN_JOB] = {"manage_job", JSON_TEXT(
        "description":"Reads the new output of a job from run_command, writes to its input, or stops it.",
        "inputSchema":{"type":"object","required":["job","action"],"additionalProperties":false,"properties":{
            "job":{"type":"string"},
            "action":{"type":"string","enum":["read","write","stop"]},
            "input":{"type":"string","description":"To write. End a line with \n"},
            "close":{"type":"boolean","description":"End its input after this write"},
            "wait":{"type":"number","minimum":0,"description":"Seconds to wait for new output or the end. A write with it also reads"}}})},
};
/* clang-format on */

Builtin builtin_named(const char *name) {
    for (Builtin builtin = BUILTIN_NONE + 1; builtin < BUILTINS; builtin++)
        if (streq(definitions[builtin].name, name))
            return builtin;
    return BUILTIN_NONE;
}

Tool *builtin_tool(Builtin builtin) {
    static Tool *tools[BUILTINS];
    if (!tools[builtin]) {
        AUTO_FREE char *text = xprintf("{\"name\":\"%s\",%s}", definitions[builtin].name,
                                       definitions[builtin].members);
        tools[builtin] = must(tool_new(str(text)));
    }
    return tools[builtin];
}
