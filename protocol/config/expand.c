#include "protocol/config/expand.h"

#include "protocol/base/uri.h"
#include "protocol/config/credentials.h"
#include "protocol/config/egress.h"
#include "protocol/config/env_file.h"
#include "protocol/config/layout.h"
#include "protocol/config/remote.h"
#include "protocol/config/secrets.h"
#include "protocol/config/template.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact.h"

#define ANTHROPIC_VERSION "anthropic-version: 2023-06-01"

void expanded_clear(Expanded *expanded) {
    strings_clear(&expanded->argv);
    strings_clear(&expanded->env);
    strings_clear(&expanded->stated);
    strings_clear(&expanded->read);
    strings_clear(&expanded->write);
    strings_clear(&expanded->cas);
    strings_clear(&expanded->hosts);
    strings_clear(&expanded->routes);
    strings_clear(&expanded->egress);
    strings_clear(&expanded->headers);
    strings_clear(&expanded->remote);
    strings_clear(&expanded->secrets);
    strings_clear(&expanded->credentials);
    free(expanded->cwd);
    free(expanded->url);
    free(expanded->model);
    *expanded = (Expanded){0};
}

/* Of the strings that agree up to `separator`, keeps the last, unless that one lacks the separator:
 * a bare NAME unsets the variable. With "" it removes repeats. */
static void keep_last(Strings *strings, const char *separator) {
    SCOPED(Map) last = {0};
    Strings kept = {0};
    VEC_EACH (text, strings)
        map_put(&last, (Str){*text, strcspn(*text, separator)}, *text);
    VEC_EACH (text, strings) {
        Str name = {*text, strcspn(*text, separator)};
        if (map_get(&last, name) == *text && (!*separator || name.data[name.len]))
            strings_add(&kept, *text);
    }
    strings_clear(strings);
    *strings = kept;
}

static bool finish(Expanded *out, bool ok) {
    keep_last(&out->env, "=");
    keep_last(&out->secrets, "");
    return ok;
}

static bool fill_into(char **target, Filler *filler, const Json *value, const char *key,
                      Error *error) {
    *target = template_fill(filler, value, error);
    return *target || error_prefix(error, "%s", key);
}

/* Gemini CLI writes a whole value as $NAME. Others mean that literally, so it needs NAME set. */
static const char *bare_variable(Filler *filler, const Json *value) {
    AUTO_FREE char *text = json_cstring(value);
    if (!text || text[0] != '$' || !text[1] || strchr(text, '='))
        return NULL;
    const char *found = list_value(filler->variables->environment, text + 1);
    if (found)
        secrets_from_variable(filler->secrets, text + 1, found);
    if (found && name_looks_secret(str(text + 1)))
        credentials_from_setting(filler->credentials, text + 1, found);
    return found;
}

static bool add_setting(Expanded *out, Filler *filler, const char *name, const Json *value,
                        Error *error) {
    if (value->type == JSON_NULL) {
        strings_add(&out->env, name);
        strings_add(&out->stated, name);
        return true;
    }
    const char *bare = bare_variable(filler, value);
    AUTO_FREE char *text = bare ? xstrdup(bare) : template_fill(filler, value, error);
    if (!text)
        return error_prefix(error, "env.%s", name);
    secrets_from_setting(&out->secrets, name, text);
    credentials_from_setting(filler->credentials, name, text);
    strings_add_owned(&out->env, xprintf("%s=%s", name, text));
    strings_add_owned(&out->stated, xprintf("%s=%s", name, text));
    return true;
}

/* Goes on after a failure, and reports the first, so that the other secrets are still known. */
static bool add_environment(Expanded *out, Filler *filler, const Json *env, Error *error) {
    bool ok = true;
    Error later;
    JSON_EACH_MEMBER (key, value, env) {
        AUTO_FREE char *name = json_cstring(key);
        ok &= add_setting(out, filler, name, value, ok ? error : &later);
    }
    return ok;
}

static bool add_env_file(Expanded *out, Filler *filler, const Json *value, Error *error) {
    AUTO_FREE char *path = json_cstring(value);
    SCOPED(Strings) settings = {0};
    if (!path)
        return true;
    AUTO_FREE char *text = template_file(filler, path, error);
    if (!text)
        return error_prefix(error, "envFile");
    if (!env_file_parse(text, &settings, error))
        return error_prefix(error, "envFile: %s", path);
    LIST_EACH (setting, strings_list(&settings)) {
        AUTO_FREE char *name = str_dup((Str){setting, strcspn(setting, "=")});
        secrets_from_variable(&out->secrets, name, setting + strlen(name) + 1);
        credentials_from_assignment(filler->credentials, setting);
        strings_add(&out->env, setting);
    }
    return true;
}

static bool add_paths(Strings *paths, Filler *filler, const Strings *written, const char *key,
                      Error *error) {
    LIST_EACH (text, strings_list(written)) {
        char *path = template_path(filler, text, error);
        if (!path)
            return error_prefix(error, "%s", key);
        strings_add_owned(paths, path);
    }
    return true;
}

static bool add_grants(Expanded *out, Filler *filler, const SandboxConfig *sandbox, Error *error) {
    keep_last(&out->stated, "=");
    return add_paths(&out->read, filler, &sandbox->read, "sandbox.read", error) &&
           add_paths(&out->write, filler, &sandbox->write, "sandbox.write", error) &&
           egress_expand(out, filler, sandbox, error);
}

static bool add_argument(Expanded *out, Filler *filler, const Json *value, Error *error) {
    char *argument = template_fill(filler, value, error);
    if (!argument)
        return out->argv.count ? error_prefix(error, "args[%zu]", out->argv.count - 1)
                               : error_prefix(error, "command");
    strings_add_owned(&out->argv, argument);
    return *out->argv.data[0] || error_set(error, "command: it is empty");
}

static bool add_argv(Expanded *out, Filler *filler, const Json *entry, Error *error) {
    const Json *command = json_get(entry, "command");
    bool ok = command ? add_argument(out, filler, command, error)
                      : error_set(error, "this process was not given the server's command");
    JSON_EACH (value, json_get(entry, "args"))
        ok = ok && add_argument(out, filler, value, error);
    secrets_from_arguments(&out->secrets, strings_list(&out->argv));
    credentials_from_arguments(filler->credentials, strings_list(&out->argv));
    return ok;
}

static bool add_cwd(Expanded *out, Filler *filler, const Json *value, Error *error) {
    AUTO_FREE char *text = json_cstring(value);
    if (!text || !*text)
        return true;
    out->cwd = template_path(filler, text, error);
    return out->cwd || error_prefix(error, "cwd");
}

bool expand_server(Expanded *out, const ServerConfig *server, const Variables *variables,
                   Error *error) {
    Filler filler = {variables, server->global, &out->secrets, .credentials = &out->credentials};
    const Json *entry = server->source;
    bool ok = add_env_file(out, &filler, json_get(entry, "envFile"), error) &&
              add_environment(out, &filler, json_get(entry, "env"), error);
    if (server->remote) {
        ok &= remote_expand(&out->remote, &filler, entry, error);
        credentials_from_remote(&out->credentials, strings_list(&out->remote));
        return finish(out, ok);
    }
    return finish(out, ok && add_argv(out, &filler, entry, error) &&
                           add_cwd(out, &filler, json_get(entry, "cwd"), error) &&
                           add_grants(out, &filler, &server->sandbox, error));
}

/* An array of what each block has under `key`. */
static const Json *entries_of(JsonDoc *doc, const Config *config, const char *key) {
    SCOPED(Buf) text = {0};
    buf_putc(&text, '[');
    JSON_EACH (block, config_blocks(config)) {
        json_put_comma(&text);
        buf_put(&text, json_get(block, key) ? json_raw(json_get(block, key)) : str("{}"));
    }
    buf_putc(&text, ']');
    return json_parse_copy(doc, buf_str(&text), IGNORE_ERROR);
}

bool expand_entries(Expanded *out, const Json *entries, const SandboxConfig *sandbox, bool is_agent,
                    const Variables *variables, Error *error) {
    Filler filler = {variables, false, &out->secrets,
                     .credentials = is_agent ? NULL : &out->credentials};
    bool ok = true;
    JSON_EACH (entry, entries)
        ok = ok && add_environment(out, &filler, json_get(entry, "env"), error);
    return finish(out, ok && add_grants(out, &filler, sandbox, error));
}

bool expand_commands(Expanded *out, const Config *config, const Variables *variables,
                     Error *error) {
    SCOPED(JsonDoc) doc = {0};
    return expand_entries(out, entries_of(&doc, config, "commands"), &config->commands_sandbox,
                          false, variables, error) ||
           error_prefix(error, "commands");
}

/* The innermost block's. */
static const Json *review_setting(const Json *entries, const char *key) {
    const Json *found = NULL;
    JSON_EACH (entry, entries) {
        const Json *value = json_get(entry, key);
        found = value ? value : found;
    }
    return found;
}

static bool ends_with(Str text, const char *suffix) {
    return str_equal(str_tail(text, strlen(suffix)), str(suffix));
}

/* Takes the base as each API's own clients do, or the whole endpoint. A query stays at the end. */
static char *endpoint(const char *url, ReviewApi api) {
    const char *query = strchrnul(url, '?');
    const char *last = api == REVIEW_OPENAI ? "/chat/completions" : "/messages";
    Str base = {url, (size_t)(query - url)};
    while (ends_with(base, "/"))
        base.len--;
    if (ends_with(base, last))
        return xprintf("%.*s%s", STR_FORMAT(base), query);
    /* Ollama, vLLM and OpenAI serve nothing at the top of a bare host. */
    bool bare = uri_split(base).path.len == 0;
    const char *version = bare || (api == REVIEW_ANTHROPIC && !ends_with(base, "/v1")) ? "/v1" : "";
    return xprintf("%.*s%s%s%s", STR_FORMAT(base), version, last, query);
}

static bool add_review_key(Expanded *out, Filler *filler, const Json *entries, ReviewApi api,
                           Error *error) {
    const Json *value = review_setting(entries, "apiKey");
    bool anthropic = api == REVIEW_ANTHROPIC;
    AUTO_FREE char *key = NULL;
    if (value && !fill_into(&key, filler, value, "review.apiKey", error))
        return false;
    if (key && *key) {
        secrets_add(&out->secrets, key);
        if (strpbrk(key, "\r\n"))
            return error_set(error, "review.apiKey: it holds a line break");
        strings_add_owned(
            &out->headers,
            xprintf("%s%s", anthropic ? "x-api-key: " : "Authorization: Bearer ", key));
    }
    if (anthropic)
        strings_add(&out->headers, ANTHROPIC_VERSION);
    return true;
}

static bool add_review_target(Expanded *out, const Variables *variables, const Json *entries,
                              ReviewApi api, Error *error) {
    const Json *url = review_setting(entries, "baseUrl"), *model = review_setting(entries, "model");
    /* The log names the model, so coming from a variable does not make these secret. */
    SCOPED(Strings) ignored = {0};
    Filler filler = {variables, false, &ignored};
    AUTO_FREE char *base = NULL;
    if (!url || !model)
        return error_set(error, "no review model is configured; add \"review\" to the config");
    if (!fill_into(&base, &filler, url, "review.baseUrl", error) ||
        !fill_into(&out->model, &filler, model, "review.model", error))
        return false;
    secrets_from_url(&out->secrets, base);
    if (!has_http_scheme(base))
        return error_set(error, "review.baseUrl: it must start with http:// or https://");
    out->url = endpoint(base, api);
    return true;
}

bool expand_review_entries(Expanded *out, const Json *entries, ReviewApi api,
                           const Variables *variables, Error *error) {
    Filler filler = {variables, false, &out->secrets};
    return finish(out, add_review_key(out, &filler, entries, api, error) &&
                           add_review_target(out, variables, entries, api, error));
}

bool expand_review(Expanded *out, const Config *config, const Variables *variables, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    return expand_review_entries(out, entries_of(&doc, config, "review"), config->review_api,
                                 variables, error);
}
