/* opencode's `permission`: from a tool to its effect, or to patterns. The last match wins. */
#include "supervisor/cli/agent_rules/reader.h"

#include <fnmatch.h>

static void add_pattern(Reader *reader, const char *pattern, const Json *verdict) {
    SCOPED(Buf) glob = {0};
    Effect effect = EFFECT_DENY;
    while (effect < EFFECT_ALLOW && !json_string_is(verdict, effect_word(effect)))
        effect++;
    /* Its `?` can only be widened. */
    if (effect == EFFECT_ALLOW && (!json_string_is(verdict, "allow") || strchr(pattern, '?')))
        return;
    for (const char *at = pattern; *at; at++)
        buf_printf(&glob, "%s%c", *at == '\\' ? "\\" : "", *at == '?' ? '*' : *at);
    reader_add_glob(reader, effect, buf_text(&glob), (long)reader->patterns.count);
}

static void read_permission(Reader *reader, const Json *permission) {
    add_pattern(reader, "*", permission);
    JSON_EACH_MEMBER (key, value, permission) {
        AUTO_FREE char *tool = json_cstring(key);
        if (!tool || fnmatch(tool, "bash", 0) != 0)
            continue;
        add_pattern(reader, "*", value);
        JSON_EACH_MEMBER (written, verdict, value) {
            AUTO_FREE char *pattern = json_cstring(written);
            if (pattern)
                add_pattern(reader, pattern, verdict);
        }
    }
}

void opencode_read_settings(Reader *reader, const Json *root) {
    if (json_is_false(json_get(json_get(root, "tools"), "bash")))
        reader_add_glob(reader, EFFECT_DENY, "*", 0);
    read_permission(reader, json_get(root, "permission"));
    /* The agent that it starts with. */
    read_permission(reader, json_get(json_get(json_get(root, "agent"), "build"), "permission"));
}
