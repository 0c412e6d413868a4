#include "protocol/config/egress.h"

#include "protocol/config/credentials.h"
#include "protocol/config/hosts.h"
#include "protocol/config/registries.h"
#include "protocol/config/remote.h"
#include "protocol/config/secrets.h"

#include <strings.h>

bool egress_check_hosts(const Checker *checker, const Json *list) {
    if (list->count > MAX_HOSTS)
        return checker_fail(checker, list, "\"network\" takes at most %d hosts", MAX_HOSTS);
    JSON_EACH (entry, list) {
        AUTO_FREE char *text = json_cstring(entry);
        HostRule rule;
        if (!json_string_is(entry, HOSTS_REGISTRIES) &&
            (!text || !host_rule_parse(&rule, str(text)) || rule.trusted))
            return checker_fail(checker, entry,
                                "%.*s is not a host; write it like \"example.com\", "
                                "\"*.example.com:443\", \"localhost:5432\", \"10.0.0.0/8\", "
                                "\"[fd00::1]:5432\" or \"" HOSTS_REGISTRIES "\"",
                                QUOTED(entry));
    }
    return true;
}

static bool check_variable(const Checker *checker, const Json *value) {
    AUTO_FREE char *name = json_cstring(value);
    return !strpbrk(name, "=$ ") ||
           checker_fail(checker, value, "this must be a variable's name, such as \"X_API_KEY\"");
}

static bool check_header(const Checker *checker, const Json *value) {
    AUTO_FREE char *name = json_cstring(value);
    return is_http_token(str(name)) ||
           checker_fail(checker, value,
                        "\"header\" must be a header's name, such as \"x-api-key\"");
}

static bool parse_route(Url *url, const char *text, Error *error) {
    if (!url_split(url, str(text)) || url->login.len || strpbrk(text, "?#"))
        return error_set(error, "\"url\" must be like https://api.example.com or "
                                "https://example.com/v1, with no login or query");
    while (url->rest.len && url->rest.data[url->rest.len - 1] == '/')
        url->rest.len--;
    return url->secure || host_is_loopback(&url->host) ||
           error_set(error, "\"url\" must be https, or the key would cross the network in clear");
}

static bool check_credential(const Checker *checker, const Json *entry) {
    if (!checker_needs(checker, entry, "each entry of \"credentials\"",
                       LIST("url", "key", "urlEnv")))
        return false;
    AUTO_FREE char *text = json_cstring(json_get(entry, "url"));
    Error error;
    return strchr(text, '$') || parse_route(&(Url){0}, text, &error) ||
           checker_fail(checker, json_get(entry, "url"), "%s", error.text);
}

static const Key credential_keys[] = {
    {"url", SHAPE_TEXT, KEY_FILLED},
    {"key", SHAPE_TEXT, KEY_FILLED},
    {"header", SHAPE_TEXT, KEY_FILLED, .check = check_header},
    {"urlEnv", SHAPE_TEXT, KEY_FILLED, .check = check_variable},
    {"keyEnv", SHAPE_TEXT, KEY_FILLED, .check = check_variable},
    {0},
};

const Key credential_entry = {NULL, SHAPE_OBJECT, 0, credential_keys, .check = check_credential};

static bool add_route(Expanded *out, Filler *filler, const Json *entry, Error *error) {
    AUTO_FREE char *header = json_cstring(json_get(entry, "header"));
    AUTO_FREE char *url_variable = json_cstring(json_get(entry, "urlEnv"));
    AUTO_FREE char *key_variable = json_cstring(json_get(entry, "keyEnv"));
    AUTO_FREE char *filled = template_fill(filler, json_get(entry, "key"), error);
    if (!filled)
        return false;
    /* A server drops these too, and would quote a key that is not the one that gets blanked. */
    char *key = filled + strspn(filled, " \t\r\n");
    for (size_t length = strlen(key); length > 0 && strchr(" \t\r\n", key[length - 1]);)
        key[--length] = '\0';
    secrets_add(filler->secrets, key);
    credentials_add(filler->credentials, key);
    if (!key[0] || strpbrk(key, "\r\n"))
        return error_set(error, "\"key\" %s", key[0] ? "holds a line break" : "is empty");
    /* The log names the host, so coming from a variable does not make it secret. */
    SCOPED(Strings) ignored = {0};
    Filler plain = {filler->variables, filler->global, &ignored};
    AUTO_FREE char *text = template_fill(&plain, json_get(entry, "url"), error);
    Url url;
    if (!text || !parse_route(&url, text, error))
        return false;

    const char *name = header ? header : "Authorization";
    const bool bearer = strcasecmp(name, "Authorization") == 0 && !strchr(key, ' ');
    strings_add_owned(&out->routes, xprintf("%s=%.*s", url_variable, STR_FORMAT(url.rest)));
    strings_add_owned(&out->egress,
                      xprintf("route=%.*s %s: %s%s", (int)(url.rest.data + url.rest.len - text),
                              text, name, bearer ? "Bearer " : "", key));
    if (key_variable)
        strings_add_owned(&out->env, xprintf("%s=" DUMMY_KEY, key_variable));
    return true;
}

static unsigned registries_for(const Expanded *out, const SandboxConfig *sandbox) {
    if (list_has(strings_list(&sandbox->hosts), HOSTS_REGISTRIES))
        return REGISTRY_NPM | REGISTRY_PYTHON;
    if (sandbox->offline || !out->argv.count)
        return 0;
    const char *slash = strrchr(out->argv.data[0], '/');
    const char *program = slash ? slash + 1 : out->argv.data[0];
    return streq(program, "npx") ? REGISTRY_NPM : streq(program, "uvx") ? REGISTRY_PYTHON : 0;
}

bool egress_expand(Expanded *out, Filler *filler, const SandboxConfig *sandbox, Error *error) {
    if (!sandbox->enabled)
        return true;
    VEC_EACH (entry, &sandbox->hosts)
        if (!streq(*entry, HOSTS_REGISTRIES))
            strings_add(&out->hosts, *entry);
    /* Even with the whole network, or a private package's name would go to the public registry. */
    registries_add(out, filler, registries_for(out, sandbox));
    if (sandbox->network)
        strings_clear(&out->hosts);
    /* The connector may hold the administrator's keys, so no user's variable may steer it. */
    Variables variables = *filler->variables;
    variables.environment = variables.service ?: variables.environment;
    variables.for_connector = true;
    Filler connector = {&variables, filler->global, filler->secrets, filler->bytes,
                        filler->credentials};
    for (size_t i = 0; i < sandbox->credentials.count; i++)
        if (!add_route(out, i < sandbox->profile_routes ? filler : &connector,
                       sandbox->credentials.data[i], error))
            return error_prefix(error, "sandbox.credentials[%zu]", i);
    if (out->hosts.count > MAX_HOSTS || out->routes.count > MAX_ROUTES)
        return error_set(error, "a sandbox takes at most %d hosts and %d credentials", MAX_HOSTS,
                         MAX_ROUTES);
    if (out->hosts.count || out->routes.count)
        remote_add_ambient_cas(&out->egress, &connector);
    return true;
}
