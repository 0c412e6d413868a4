/* Codex's dialect: its servers' entries, and Postern's own entry in its TOML. */
#include "protocol/config/keys.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/run/toml.h"

/* Codex's own limits would end a call while Postern starts its servers, or asks a person. */
#define POSTERN_TIMEOUTS "startup_timeout_sec = 30\ntool_timeout_sec = 600\n"

/* Codex fills in no variables, so what looks like one must stay as it is. */
static void put_literal(Buf *out, const Json *value) {
    SCOPED(Buf) text = {0};
    json_put_compact(&text, value);
    for (const char *at = buf_text(&text); *at; at++) {
        buf_puts(out, starts_with(at, "${") ? "$" : "");
        buf_putc(out, *at);
    }
}

static void add_literal(Buf *out, const char *key, const Json *value) {
    if (!value)
        return;
    json_put_key(out, key);
    put_literal(out, value);
}

static void add_literals(Buf *out, const Json *table, List except) {
    JSON_EACH_MEMBER (key, value, table) {
        AUTO_FREE char *name = json_cstring(key);
        if (name && !list_has(except, name))
            add_literal(out, name, value);
    }
}

static void add_variable(Buf *out, Origin *origin, const char *key, const Json *variable,
                         bool bearer) {
    AUTO_FREE char *name = json_cstring(variable);
    if (!name || !key)
        return;
    AUTO_FREE char *reference = bearer ? xprintf("Bearer ${%s}", name) : xprintf("${%s:-}", name);
    json_add_text(out, key, reference);
    strings_add_once(&origin->variables, name);
}

static void add_environment(Buf *out, Origin *origin, const Json *entry) {
    const Json *fixed = json_get(entry, "env"), *passed = json_get(entry, "env_vars");
    if (!fixed && !passed)
        return;
    json_open(out, "env", '{');
    add_literals(out, fixed, NULL);
    JSON_EACH (item, passed) {
        const Json *variable = json_get(item, "name") ?: item;
        AUTO_FREE char *name = json_cstring(variable);
        if (name && !json_get(fixed, name))
            add_variable(out, origin, name, variable, false);
    }
    buf_putc(out, '}');
}

static void add_headers(Buf *out, Origin *origin, const Json *entry) {
    const Json *fixed = json_get(entry, "http_headers"),
               *passed = json_get(entry, "env_http_headers"),
               *bearer = json_get(entry, "bearer_token_env_var");
    SCOPED(Strings) taken = {0};
    if (!fixed && !passed && !bearer)
        return;
    json_open(out, "headers", '{');
    add_variable(out, origin, "Authorization", bearer, true);
    if (bearer)
        strings_add_all(&taken, LIST("Authorization", "authorization"));
    JSON_EACH_MEMBER (key, variable, passed) {
        AUTO_FREE char *header = json_cstring(key);
        if (!header || list_has(strings_list(&taken), header))
            continue;
        add_variable(out, origin, header, variable, false);
        strings_add(&taken, header);
    }
    add_literals(out, fixed, strings_list(&taken));
    buf_putc(out, '}');
}

/* The reader of TOML gives numbers as text. */
static void add_number(Buf *out, const char *key, const Json *value, double unit) {
    AUTO_FREE char *text = json_cstring(value);
    if (!text)
        return;
    for (char *mark; (mark = strchr(text, '_'));)
        memmove(mark, mark + 1, strlen(mark));
    json_put_key(out, key);
    buf_printf(out, "%.10g", strtod(text, NULL) * unit);
}

static void add_timeouts(Buf *out, const Json *entry) {
    const Json *seconds = json_get(entry, "startup_timeout_sec"),
               *start = seconds ?: json_get(entry, "startup_timeout_ms"),
               *call = json_get(entry, "tool_timeout_sec");
    if (!start && !call)
        return;
    json_open(out, "timeouts", '{');
    add_number(out, "start", start, seconds ? 1 : 0.001);
    add_number(out, "call", call, 1);
    buf_putc(out, '}');
}

static void add_oauth(Buf *out, const Json *entry) {
    const Json *oauth = json_get(entry, "oauth"), *scopes = json_get(entry, "scopes");
    if (!oauth && !scopes)
        return;
    json_open(out, "oauth", '{');
    add_literal(out, "scopes", scopes);
    add_literal(out, "clientId", json_get(oauth, "client_id"));
    add_literal(out, "clientSecret", json_get(oauth, "client_secret"));
    add_literal(out, "redirectUri", json_get(oauth, "callback_url"));
    add_number(out, "callbackPort", json_get(oauth, "callback_port"), 1);
    buf_putc(out, '}');
}

void codex_translate(Buf *out, Origin *origin, const Json *entry, Strings *dropped) {
    List same = LIST("command", "args", "cwd", "url");
    List translated = LIST(
        "env", "env_vars", "http_headers", "env_http_headers", "bearer_token_env_var",
        "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "oauth", "scopes", "auth",
        "enabled", "enabled_tools", "disabled_tools", "tools", "default_tools_approval_mode");
    LIST_EACH (key, same)
        add_literal(out, key, json_get(entry, key));
    add_environment(out, origin, entry);
    add_headers(out, origin, entry);
    add_oauth(out, entry);
    add_timeouts(out, entry);
    add_literal(out, "includeTools", json_get(entry, "enabled_tools"));
    add_literal(out, "excludeTools", json_get(entry, "disabled_tools"));
    JSON_EACH_MEMBER (key, value, entry)
        if (!json_string_in(key, same) && !json_string_in(key, translated))
            strings_add_owned(dropped, str_dup((Str){key->data + 1, key->len - 2}));
}

static bool add_lines(Document *document, List table, bool exists, const char *lines,
                      Error *error) {
    SCOPED(Buf) text = {0};
    if (!toml_add(&text, buf_text(&document->toml), table, exists, lines))
        return error_set(error, "%s: write each server as a table, [%s.NAME], and import again",
                         document->source.path, table[0]);
    return document_replace_toml(document, buf_text(&text), error);
}

static bool add_list(Document *document, List table, const char *key, List list, Error *error) {
    SCOPED(Buf) line = {0};
    buf_printf(&line, "%s = [", key);
    for (size_t i = 0; list && list[i]; i++) {
        buf_puts(&line, i ? ", " : "");
        json_put_string(&line, str(list[i]));
    }
    buf_puts(&line, "]\n");
    return add_lines(document, table, true, buf_text(&line), error);
}

/* Codex gives a server only the variables that its entry names. */
static bool pass_variables(Document *document, const Origin *origin, const char *name,
                           Error *error) {
    List path = LIST(origin->section, name, "env_vars");
    SCOPED(Strings) names = {0};
    JSON_EACH (item, document_get(document, path))
        strings_add_owned(&names, json_cstring(json_get(item, "name") ?: item) ?: xstrdup(""));
    const size_t before = names.count;
    LIST_EACH (variable, strings_list(&origin->variables))
        strings_add_once(&names, variable);
    return names.count == before || (document_remove(document, path, error) &&
                                     add_list(document, LIST(origin->section, name), "env_vars",
                                              strings_list(&names), error));
}

bool codex_add_postern(Document *document, const Origin *origin, List command, Error *error) {
    JSON_EACH_MEMBER (key, entry, document_get(document, LIST(origin->section))) {
        AUTO_FREE char *name = json_cstring(key);
        if (name && entry_is_postern(entry))
            return pass_variables(document, origin, name, error);
    }
    List table = LIST(origin->section, "postern");
    if (document_get(document, table))
        return error_set(error, "%s has another server named postern", document->source.path);
    SCOPED(Buf) program = {0};
    buf_puts(&program, "command = ");
    json_put_string(&program, str(command[0]));
    buf_putc(&program, '\n');
    /* Each goes to the top of the table. */
    return add_lines(document, table, false, POSTERN_TIMEOUTS, error) &&
           pass_variables(document, origin, "postern", error) &&
           add_list(document, table, "args", command + 1, error) &&
           add_lines(document, table, true, buf_text(&program), error);
}
