/* Settings that are valid, but cannot do what their writer meant. */
#include "protocol/config/config_file.h"
#include "protocol/config/layout.h"
#include "protocol/config/suggest.h"

#include <fnmatch.h>

/* How agents show an MCP tool's name. */
#define AGENT_PREFIX "mcp__"

typedef struct Warner {
    const Source *source;
    List servers; /* every name in the file, in any workspace, on or off */
    Strings *warnings;
} Warner;

static void warn_at(const Warner *warner, const Json *at, const char *text) {
    Error placed;
    source_fail(warner->source, at, &placed, "%s", text);
    strings_add(warner->warnings, placed.text);
}

static void warn_if_no_server(const Warner *warner, const Json *node) {
    AUTO_FREE char *glob = json_cstring(node);
    if (!glob || !list_count(warner->servers) || fnmatch(glob, COMMAND_SERVER, 0) == 0)
        return;
    LIST_EACH (server, warner->servers)
        if (fnmatch(glob, server, 0) == 0)
            return;
    AUTO_FREE char *text = xprintf("no server matches %.*s; the nearest is \"%s\"", QUOTED(node),
                                   suggest_nearest(str(glob), warner->servers));
    warn_at(warner, node, text);
}

static void warn_if_prefixed(const Warner *warner, const Json *node, List servers) {
    AUTO_FREE char *name = json_cstring(node);
    LIST_EACH (server, name ? servers : NULL) {
        if (!starts_with(name, server) || !starts_with(name + strlen(server), "__"))
            continue;
        AUTO_FREE char *text = xprintf("a tool goes by its server's own name for it; write \"%s\"",
                                       name + strlen(server) + strlen("__"));
        warn_at(warner, node, text);
        return;
    }
}

static void warn_about_rule(const Warner *warner, const Json *rule) {
    const Json *tool = json_get(rule, "tool");
    AUTO_FREE char *name = json_cstring(tool);
    warn_if_no_server(warner, json_get(rule, "server"));
    if (name && starts_with(name, AGENT_PREFIX))
        warn_at(warner, tool,
                "a tool goes by its server's own name for it; put the server's name in \"server\"");
    else if (json_string_is(json_get(rule, "effect"), "allow"))
        warn_if_prefixed(warner, tool, warner->servers);
}

static void warn_about_exact_name(const Warner *warner, const Json *node, const char *server) {
    AUTO_FREE char *name = json_cstring(node);
    if (strchr(name, '*'))
        warn_at(warner, node, "this takes a tool's exact name, with no wildcards");
    else
        warn_if_prefixed(warner, node, LIST(server));
}

static void warn_about_server(const Warner *warner, const Json *key, const Json *entry) {
    AUTO_FREE char *server = json_cstring(key);
    LIST_EACH (map, LIST("toolExposure", "toolTimeouts"))
        JSON_EACH_MEMBER (name, value, json_get(entry, map))
            warn_about_exact_name(warner, name, server);
    LIST_EACH (list, LIST("readOnly", "deletes"))
        JSON_EACH (name, json_get(entry, list))
            warn_about_exact_name(warner, name, server);
    LIST_EACH (list, LIST("includeTools", "tools", "excludeTools", "disabledTools"))
        JSON_EACH (name, json_get(entry, list))
            if (!json_string_is(name, "*"))
                warn_about_exact_name(warner, name, server);
}

/* `block` has passed key_check(). */
static void warn_about_block(const Warner *warner, const Json *block) {
    const Json *permissions = json_get(block, "permissions"), *mode = json_get(permissions, "mode");
    LIST_EACH (section, server_sections)
        JSON_EACH_MEMBER (name, entry, json_get(block, section))
            warn_about_server(warner, name, entry);
    JSON_EACH (rule, json_get(permissions, "rules"))
        warn_about_rule(warner, rule);
    if (json_string_is(mode, "auto") && !json_get(block, "review") &&
        !json_get(warner->source->root, "review"))
        warn_at(warner, mode,
                "mode \"auto\" has no \"review\" model, so every command that is not harmless "
                "goes to a person");
}

void config_file_workspaces(const ConfigFile *file, const char *home, Strings *folders) {
    VEC_EACH (block, &file->blocks) {
        char *folder = block->folder ? config_folder_resolve(block->folder, home) : NULL;
        if (folder)
            strings_add_owned(folders, folder);
    }
}

void config_file_warnings(const ConfigFile *file, const char *home, Strings *warnings) {
    SCOPED(Strings) servers = {0};
    VEC_EACH (block, &file->blocks)
        LIST_EACH (section, server_sections)
            JSON_EACH_MEMBER (name, entry, json_get(block->value, section))
                strings_add_owned(&servers, json_cstring(name));
    const Warner warner = {&file->config, strings_list(&servers), warnings};
    if (!file->config.root && file->config.line_starts.count)
        strings_add_owned(warnings,
                          xprintf("%s:1:1: the file holds no settings", file->config.path));
    VEC_EACH (block, &file->blocks) {
        if (block->layout == &project_layout)
            continue;
        AUTO_FREE char *folder = block->folder ? config_folder_resolve(block->folder, home) : NULL;
        if (block->folder && !folder)
            warn_at(&warner, block->folder,
                    "there is no such folder, so its settings apply nowhere");
        warn_about_block(&warner, block->value);
    }
}
