/* One server's entry, from its agent's dialect into Postern's. Other values keep their bytes. */
#include "protocol/config/layout.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/launcher/plan/trace.h"

#include <ctype.h>
#include <unistd.h>

typedef struct AgentDialect {
    Origin *origin;
    const Json *own_variables; /* those that the server fills in itself */
} AgentDialect;

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

static void note_variable(Origin *origin, Str name) {
    AUTO_FREE char *text = str_dup(name);
    if (name.len)
        strings_add_once(&origin->variables, text);
}

/* As in mcp-remote's "--header", "Authorization:${TOKEN}", with TOKEN in "env". An agent that
 * has the variable too fills it in first. Claude Desktop fills in none. */
static bool is_servers_own(const AgentDialect *dialect, Str name) {
    AUTO_FREE char *variable = str_dup(name);
    AUTO_FREE char *value = json_cstring(json_get(dialect->own_variables, variable));
    return value && (dialect->origin->agent->kind == AGENT_DESKTOP ||
                     (value[0] != '$' && !getenv(variable)));
}

/* Each of these two takes the reference that `at` starts with, and returns what follows it. */

static const char *put_dollar(Buf *out, const char *at, const AgentDialect *dialect) {
    AgentKind kind = dialect->origin->agent->kind;
    bool braced = at[1] == '{';
    Str name = {at + 1 + braced, name_length(at + 1 + braced)};
    bool own = is_servers_own(dialect, name);
    if (braced && (kind == AGENT_OPENCODE || (own && name.data[name.len] == '}'))) {
        buf_puts(out, "$${");
        return name.data;
    }
    if (kind == AGENT_GEMINI && !own)
        note_variable(dialect->origin, name);
    if (kind == AGENT_GEMINI && !own && !braced && name.len) {
        buf_printf(out, "${%.*s}", STR_FORMAT(name));
        return name.data + name.len;
    }
    buf_putc(out, '$');
    return at + 1;
}

static const char *put_opencode_reference(Buf *out, const char *at, const Origin *origin) {
    const char *inside = strchr(at, ':') + 1, *end = strchr(inside, '}');
    AUTO_FREE char *name = str_dup((Str){inside, (size_t)(end - inside)});
    AUTO_FREE char *folder = path_parent(origin->document.source.path);
    AUTO_FREE char *file = name[0] == '~' ? xstrdup(name) : path_join(folder, name);
    if (at[1] == 'e')
        buf_printf(out, "${%s:-}", name);
    else
        buf_printf(out, "${file:%s}", file);
    return end + 1;
}

static void put_text(Buf *out, const Json *value, const AgentDialect *dialect) {
    SCOPED(Buf) changed = {0};
    AUTO_FREE char *text = json_cstring(value);
    for (const char *at = text; at && *at;) {
        if (*at == '$')
            at = put_dollar(&changed, at, dialect);
        else if (dialect->origin->agent->kind == AGENT_OPENCODE &&
                 (starts_with(at, "{env:") || starts_with(at, "{file:")) && strchr(at, '}'))
            at = put_opencode_reference(&changed, at, dialect->origin);
        else
            buf_putc(&changed, *at++);
    }
    if (text && !streq(text, buf_text(&changed)))
        json_put_string(out, buf_str(&changed));
    else
        buf_put(out, json_raw(value));
}

static void put_value(Buf *out, const Json *value, const AgentDialect *dialect) {
    if (value->type < JSON_ARRAY) {
        put_text(out, value, dialect);
        return;
    }
    buf_putc(out, value->data[0]);
    JSON_EACH (item, value) {
        json_put_comma(out);
        put_value(out, item, dialect);
    }
    JSON_EACH_MEMBER (key, member, value) {
        json_put_comma(out);
        buf_printf(out, "%.*s:", STR_FORMAT(json_raw(key)));
        put_value(out, member, dialect);
    }
    buf_putc(out, value->data[value->len - 1]);
}

/* opencode has the program and its arguments in one list, and Cursor also takes them in one string.
 * NULL if "command" is just the program. */
static const Json *command_words(JsonDoc *doc, const Json *command) {
    if (json_first(command, JSON_ARRAY))
        return command;
    SCOPED(Buf) list = {0};
    AUTO_FREE char *line = json_cstring(command);
    if (!line || !strchr(line, ' ') || strpbrk(line, "\"'\\;|&<>"))
        return NULL;
    AUTO_FREE char *first = str_dup((Str){line, strcspn(line, " ")});
    /* A path may have spaces of its own. */
    if (!*first || access(line, F_OK) == 0 || (strchr(first, '/') && access(first, X_OK) < 0))
        return NULL;
    buf_putc(&list, '[');
    for (char *rest = line, *word; (word = strsep(&rest, " "));) {
        if (!*word)
            continue;
        json_put_comma(&list);
        json_put_string(&list, str(word));
    }
    buf_putc(&list, ']');
    return json_parse_copy(doc, buf_str(&list), IGNORE_ERROR);
}

static void put_command(Buf *out, const Json *words, const Json *args,
                        const AgentDialect *dialect) {
    const Json *program = json_first(words, JSON_ARRAY), *lists[] = {words, args};
    json_put_key(out, "command");
    put_value(out, program, dialect);
    json_open(out, "args", '[');
    for (size_t i = 0; i < COUNT(lists); i++)
        JSON_EACH (word, lists[i]) {
            if (word == program)
                continue;
            json_put_comma(out);
            put_value(out, word, dialect);
        }
    buf_putc(out, ']');
}

/* Cursor's "auth" is a client that was registered beforehand. */
static bool is_oauth_client(const Json *auth) {
    JSON_EACH_MEMBER (key, value, auth)
        if (!json_string_in(key, LIST("CLIENT_ID", "CLIENT_SECRET", "scopes")))
            return false;
    return json_is(auth, JSON_OBJECT);
}

static void put_oauth_client(Buf *out, const Json *auth, const AgentDialect *dialect) {
    json_open(out, "oauth", '{');
    JSON_EACH_MEMBER (key, value, auth) {
        json_put_key(out, json_string_is(key, "CLIENT_ID")       ? "clientId"
                          : json_string_is(key, "CLIENT_SECRET") ? "clientSecret"
                                                                 : "scopes");
        put_value(out, value, dialect);
    }
    buf_putc(out, '}');
}

const char *entry_own_login(const Json *entry) {
    LIST_EACH (key, LIST("headersHelper", "http_headers_helper", "authProviderType", "auth",
                         "bearer_token")) {
        const Json *value = json_get(entry, key);
        /* Those two words name plain OAuth, for Gemini CLI and for Codex. */
        if (value && value->type != JSON_NULL &&
            !json_string_in(value, LIST("", "dynamic_discovery", "oauth")) &&
            !(streq(key, "auth") && is_oauth_client(value) && !json_get(entry, "oauth")))
            return key;
    }
    return NULL;
}

static void translate_json(Buf *out, Origin *origin, const ImportedServer *server,
                           Strings *dropped) {
    const AgentDialect plain = {origin}, of_args = {origin, json_get(server->source, "env")};
    SCOPED(JsonDoc) doc = {0};
    const Json *words = command_words(&doc, json_get(server->source, "command"));
    JSON_EACH_MEMBER (key, value, server->source) {
        if (words && json_string_is(key, "args"))
            continue;
        /* These become "disabled", or rules. */
        if (word_index(key, LIST("disabled", "enabled", "trust", "autoApprove", "alwaysAllow"),
                       -1) >= 0)
            continue;
        if (words && json_string_is(key, "command")) {
            put_command(out, words, json_get(server->source, "args"), &of_args);
        } else if (json_string_is(key, "environment")) {
            json_put_key(out, "env");
            put_value(out, value, &plain);
        } else if (json_string_is(key, "auth") && is_oauth_client(value)) {
            put_oauth_client(out, value, &plain);
        } else if (key_is_read(&server_entry, key) || key_is_note(key)) {
            json_put_comma(out);
            buf_printf(out, "%.*s:", STR_FORMAT(json_raw(key)));
            put_value(out, value, json_string_is(key, "args") ? &of_args : &plain);
        } else if (json_string_is(key, "timeout") && origin->agent->kind == AGENT_GEMINI &&
                   json_double(value, 0) >= 1) {
            json_open(out, "timeouts", '{');
            buf_printf(out, "\"call\":%.10g}", json_double(value, 0) / 1000);
        } else {
            strings_add_owned(dropped, str_dup((Str){key->data + 1, key->len - 2}));
        }
    }
}

void entry_translate(Buf *out, Origin *origin, const ImportedServer *server, Strings *dropped) {
    buf_putc(out, '{');
    if (origin->agent->kind == AGENT_CODEX)
        codex_translate(out, origin, server->source, dropped);
    else
        translate_json(out, origin, server, dropped);
    if (server->disabled)
        json_add_bool(out, "disabled", true);
}
