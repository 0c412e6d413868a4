#include "protocol/config/restrictions.h"

#include "protocol/config/layout.h"
#include "protocol/json/splice.h"

/* The value that the user's innermost block gives, or NULL. */
static const Json *users(const Blocks *outer, List path) {
    const Json *found = NULL;
    VEC_EACH (block, outer) {
        const Json *value = block->value;
        LIST_EACH (key, path)
            value = json_get(value, key);
        found = value ?: found;
    }
    return found;
}

static void add_if_false(Buf *out, const Json *section, const char *key) {
    if (json_is_false(json_get(section, key)))
        json_add_bool(out, key, false);
}

static void add_copy(Buf *out, const Json *section, const char *key) {
    const Json *value = json_get(section, key);
    if (!value)
        return;
    json_put_key(out, key);
    json_put_compact(out, value);
}

static void add_permissions(Buf *out, const Json *permissions, const Blocks *outer) {
    const Json *mode = users(outer, LIST("permissions", "mode"));
    const Json *unmatched = users(outer, LIST("permissions", "unmatched"));
    json_open(out, "permissions", '{');
    /* Guardrails can forbid every other mode. */
    if (word_index(json_get(permissions, "mode"), mode_words, MODE_FULL) <
        word_index(mode, mode_words, MODE_DEFAULT))
        json_add_text(out, "mode", mode_words[MODE_DEFAULT]);
    if (word_index(json_get(permissions, "unmatched"), unmatched_words, UNMATCHED_CONTAIN) >
        word_index(unmatched, unmatched_words, UNMATCHED_CONTAIN))
        add_copy(out, permissions, "unmatched");
    add_copy(out, permissions, "protect");
    add_if_false(out, permissions, "allowEnvFiles");
    buf_putc(out, '}');
}

static void add_commands(Buf *out, const Json *commands, const Blocks *outer) {
    const Json *sandbox = json_get(commands, "sandbox");
    json_open(out, "commands", '{');
    add_if_false(out, commands, "enabled");
    if (json_is(sandbox, JSON_OBJECT)) {
        json_open(out, "sandbox", '{');
        add_if_false(out, sandbox, "network");
        if (json_is(json_get(sandbox, "network"), JSON_ARRAY) &&
            json_is_true(users(outer, LIST("commands", "sandbox", "network"))))
            add_copy(out, sandbox, "network");
        buf_putc(out, '}');
    }
    buf_putc(out, '}');
}

/* The user's server of the same name may be wider than the project's was. */
static void add_servers(Buf *out, const Json *project) {
    LIST_EACH (section, server_sections) {
        json_open(out, section, '{');
        JSON_EACH_MEMBER (name, entry, json_get(project, section)) {
            json_add_spliced(out, json_raw(name));
            buf_puts(out, ":{\"disabled\":true}");
        }
        buf_putc(out, '}');
    }
    LIST_EACH (key, LIST("mcp", "allowMCPServers", "excludeMCPServers", "disabledMcpServers"))
        add_copy(out, project, key);
}

void restrictions_put(Buf *out, const Json *project, const Blocks *outer) {
    json_add_spliced(out, str("{"));
    add_permissions(out, json_get(project, "permissions"), outer);
    add_commands(out, json_get(project, "commands"), outer);
    add_servers(out, project);
    buf_putc(out, '}');
}

bool rule_is_restriction(const Json *rule) {
    return json_string_in(json_get(rule, "effect"), LIST("deny", "ask"));
}
