#include "protocol/config/egress.h"

#include "protocol/config/credentials.h"
#include "protocol/config/registries.h"
#include "protocol/config/remote.h"
#include "protocol/config/secrets.h"

#include <strings.h>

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
    if (!text || !route_parse(&url, text, error))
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
        return REGISTRY_ALL;
    if (sandbox->offline || !out->argv.count)
        return 0;
    const char *slash = strrchr(out->argv.data[0], '/');
    const char *program = slash ? slash + 1 : out->argv.data[0];
    return streq(program, "npx") ? REGISTRY_NPM : streq(program, "uvx") ? REGISTRY_PYTHON : 0;
}

static bool too_many(Error *error) {
    return error_set(error, "a sandbox takes at most %d hosts and %d credentials", MAX_HOSTS,
                     MAX_ROUTES);
}

static void add_hosts(Expanded *out, Filler *filler, const SandboxConfig *sandbox) {
    VEC_EACH (entry, &sandbox->hosts)
        if (!streq(*entry, HOSTS_REGISTRIES))
            strings_add(&out->hosts, *entry);
    /* Even with the whole network, or a private package's name would go to the public registry. */
    registries_add(out, filler, registries_for(out, sandbox));
    if (sandbox->network)
        strings_clear(&out->hosts);
}

/* The connector may hold the administrator's keys, so no user's variable may steer it. */
static Variables variables_for_connector(const Variables *given) {
    Variables variables = *given;
    variables.environment = variables.service ?: variables.environment;
    variables.for_connector = true;
    return variables;
}

bool egress_expand_routes(Expanded *out, Filler *filler, const SandboxConfig *sandbox,
                          Error *error) {
    const Variables variables = variables_for_connector(filler->variables);
    Filler connector = {&variables, filler->global, filler->secrets, filler->bytes,
                        filler->credentials};
    for (size_t i = 0; i < sandbox->credentials.count; i++) {
        const Json *entry = sandbox->credentials.data[i];
        bool of_profile = i < sandbox->profile_routes;
        /* A profile has a route for each way to log in. Those whose key is set apply. */
        AUTO_FREE char *key =
            of_profile ? template_fill(filler, json_get(entry, "key"), IGNORE_ERROR) : NULL;
        if ((!key || *key) && !add_route(out, of_profile ? filler : &connector, entry, error))
            return error_prefix(error, "sandbox.credentials[%zu]", out->routes.count);
    }
    remote_add_ambient_cas(&out->egress, &connector);
    return out->routes.count <= MAX_ROUTES || too_many(error);
}

bool egress_expand(Expanded *out, Filler *filler, const SandboxConfig *sandbox, Error *error) {
    if (!sandbox->enabled)
        return true;
    add_hosts(out, filler, sandbox);
    if (out->hosts.count > MAX_HOSTS)
        return too_many(error);
    return filler->variables->without_routes ||
           (!out->hosts.count && !sandbox->credentials.count) ||
           egress_expand_routes(out, filler, sandbox, error);
}
