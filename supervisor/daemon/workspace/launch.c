#include "supervisor/daemon/workspace/launch.h"

#include "protocol/config/agents.h"
#include "protocol/redact/mask.h"
#include "protocol/redact/redact.h"
#include "supervisor/launcher/plan/program.h"

#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* clang-format off */
static const List plain_names = LIST("PATH", "LANG", "LANGUAGE", "TERM", "TZ");
static const List agent_names = LIST(
    "CI", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "FORCE_COLOR", "SHELL", "EDITOR", "VISUAL");
static const List git_names = LIST(
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL");
static const List proxy_names = LIST(
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
    "npm_config_proxy", "npm_config_https_proxy");
static const List registry_names = LIST(
    "npm_config_registry", "NPM_CONFIG_REGISTRY",
    "COREPACK_NPM_REGISTRY", "PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "GOPROXY");
static const List certificate_names = LIST(
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE");
/* clang-format on */

/* The first setting of a name wins. */
static void environment_add(Strings *out, const char *setting) {
    AUTO_FREE char *name = str_dup((Str){setting, strcspn(setting, "=")});
    if (!list_value(strings_list(out), name))
        strings_add(out, setting);
}

static void environment_copy(Strings *out, List environment, List names, bool logins) {
    LIST_EACH (name, names) {
        const char *value = list_value(environment, name);
        if (value && (logins || !strchr(value, '@')))
            environment_add(out, value - strlen(name) - 1);
    }
}

static void environment_add_plain(Strings *out, List environment) {
    environment_copy(out, environment, plain_names, true);
    environment_add(out, "PATH=" DEFAULT_PATH);
    LIST_EACH (setting, environment)
        if (starts_with(setting, "LC_"))
            environment_add(out, setting);
}

void environment_add_network(Strings *out, List environment, bool logins) {
    environment_copy(out, environment, proxy_names, logins);
    environment_copy(out, environment, registry_names, logins);
    environment_copy(out, environment, certificate_names, true);
}

/* A service user can read what their own programs are given, so those get no secret of the
 * supervisor's. `kept` holds what is left. */
static Variables variables_for_program(const Workspace *workspace, const char *folder,
                                       List environment, Strings *kept) {
    if (!workspace->service_user)
        return (Variables){environment, folder, workspace->ctx.home};
    strings_add_owned(kept, xprintf("HOME=%s", workspace->ctx.home));
    strings_add_owned(kept, xprintf("USER=%s", workspace->ctx.user));
    environment_add_plain(kept, environment);
    environment_add_network(kept, environment, false);
    return (Variables){strings_list(kept), folder, workspace->ctx.home, .service = (List)environ};
}

void fingerprints_add(Strings *fingerprints, List secrets) {
    LIST_EACH (secret, secrets) {
        char *fingerprint = secret_fingerprint(str(secret));
        if (fingerprint)
            strings_add_owned(fingerprints, fingerprint);
    }
}

static void launch_note_secrets(Launch *launch, const Expanded *expanded) {
    fingerprints_add(&launch->fingerprints, strings_list(&expanded->secrets));
    VEC_EACH (credential, &expanded->credentials) {
        if (!list_has(strings_list(&expanded->secrets), *credential))
            fingerprints_add(&launch->fingerprints, LIST(*credential));
        strings_add_owned(&launch->masks, mask_fingerprints(str(*credential)));
    }
}

static void launch_fill_egress(Launch *launch, const Expanded *expanded,
                               const Variables *variables) {
    List environment = variables->service ?: variables->environment;
    strings_add_all(&launch->hosts, strings_list(&expanded->hosts));
    strings_add_all(&launch->routes, strings_list(&expanded->routes));
    strings_add_all(&launch->egress, strings_list(&expanded->egress));
    if (!variables->service) /* a service user's files can set these */
        environment_copy(&launch->proxies, strings_list(&expanded->stated), proxy_names, true);
    environment_copy(&launch->proxies, environment, proxy_names, true);
    environment_copy(&launch->proxies, environment, LIST("SSL_CERT_DIR"), true);
    launch->place = launch->agent       ? xprintf("agents.%s.sandbox.network", launch->agent)
                    : launch->server[0] ? xprintf("mcpServers.%s.sandbox.network", launch->server)
                                        : xstrdup("commands.sandbox.network");
}

/* Takes what the config set, and adds the little that is inherited. */
static void launch_fill(Launch *launch, const Expanded *expanded, const SandboxConfig *sandbox,
                        const Variables *variables) {
    List environment = variables->environment;
    launch->sandbox = sandbox->enabled;
    launch->sizes = sandbox->sizes;
    launch->network = sandbox->network || !sandbox->enabled;
    launch_note_secrets(launch, expanded);
    strings_add_all(&launch->read, strings_list(&expanded->read));
    strings_add_all(&launch->write, strings_list(&expanded->write));
    strings_add_all(&launch->env, strings_list(&expanded->env));
    environment_add_plain(&launch->env, environment);
    if (expanded->hosts.count || expanded->routes.count)
        launch_fill_egress(launch, expanded, variables);
    if (launch->network)
        environment_add_network(&launch->env, environment, false);
    else if (launch->hosts.count)
        environment_copy(&launch->env, environment, certificate_names, true);
    else
        return;
    environment_copy(&launch->env, strings_list(&expanded->cas), certificate_names, true);
    LIST_EACH (name, certificate_names) {
        const char *path =
            list_value(environment, name) ?: list_value(strings_list(&expanded->cas), name);
        AUTO_FREE char *real = path && path[0] == '/' ? realpath(path, NULL) : NULL;
        if (real && !list_has(strings_list(&launch->read), path))
            strings_add(&launch->read, path);
    }
}

static void launch_fill_remote(Launch *launch, const Expanded *expanded, List environment) {
    launch->sandbox = launch->network = true;
    launch_note_secrets(launch, expanded);
    strings_add_all(&launch->remote, strings_list(&expanded->remote));
    environment_copy(&launch->env, environment, proxy_names, true);
    environment_copy(&launch->env, environment, LIST("SSL_CERT_DIR"), true);
}

static void put_list(Buf *out, List list) {
    LIST_EACH (item, list)
        buf_printf(out, "%zu:%s", strlen(item), item);
    buf_putc(out, ';');
}

static Digest launch_key(const Launch *launch, const Supervisor *supervisor, const Config *config) {
    SCOPED(Buf) all = {0};
    buf_printf(&all, "%s%d%d%d%d%03o", supervisor->salt, launch->global, launch->sandbox,
               launch->network, config->allow_env_files, launch->umask);
    buf_printf(&all, " %zu %zu %zu ", launch->sizes.memory, launch->sizes.tmp, launch->sizes.home);
    put_list(&all, LIST(launch->server, launch->cwd));
    const Strings *lists[] = {&launch->argv,   &launch->env,     &launch->read,    &launch->write,
                              &launch->roots,  &config->protect, &launch->remote,  &launch->hosts,
                              &launch->routes, &launch->egress,  &launch->proxies, &launch->masks};
    for (size_t i = 0; i < COUNT(lists); i++)
        put_list(&all, strings_list(lists[i]));
    return digest_of(buf_str(&all));
}

/* It is stored, and has no salt, so secrets are cut out. A new token is also no new program. */
static Digest launch_identity(const Expanded *expanded) {
    SCOPED(Buf) all = {0};
    List url = LIST(list_value(strings_list(&expanded->remote), "url"));
    LIST_EACH (word, url[0] ? url : strings_list(&expanded->argv)) {
        AUTO_FREE char *rest = xstrdup(word);
        LIST_EACH (secret, strings_list(&expanded->secrets)) {
            size_t length = strlen(secret);
            for (char *at = rest; length >= REDACT_MIN_SECRET && (at = strstr(at, secret));)
                memmove(at, at + length, strlen(at + length) + 1);
        }
        put_list(&all, LIST(rest));
    }
    return digest_of(buf_str(&all));
}

static Launch *launch_new(const char *server) {
    Launch *launch = NEW(Launch);
    launch->server = xstrdup(server);
    return launch_keep(launch);
}

Launch *launch_for_server(const Workspace *workspace, const ServerConfig *server, List environment,
                          mode_t mask) {
    const Supervisor *supervisor = workspace->supervisor;
    const char *folder = server->global ? "" : workspace->ctx.workspace;
    WITH_RIGHTS_OF(workspace->service_user);
    SCOPED(Strings) kept = {0};
    SCOPED(Expanded) expanded = {0};
    Error error;
    Launch *launch = launch_new(server->name);
    launch->global = server->global;
    launch->umask = server->remote ? 0 : mask & ACCESSPERMS;
    strings_add_all(&launch->variables, environment);
    Variables variables = server->remote
                              ? (Variables){environment, folder, workspace->ctx.home, true}
                              : variables_for_program(workspace, folder, environment, &kept);
    if (!expand_server(&expanded, server, &variables, &error))
        launch->problem = xstrdup(error.text);
    else if (server->global && !config_server(supervisor->config, server->name))
        launch->problem = xstrdup("a global server belongs at the top level of the config");
    if (server->remote)
        launch_fill_remote(launch, &expanded, environment);
    else
        launch_fill(launch, &expanded, &server->sandbox, &variables);
    launch->cwd = xstrdup(expanded.cwd ? expanded.cwd : folder);
    strings_add_all(&launch->argv, strings_list(&expanded.argv));

    if (!server->global && (!server->remote || server->path_args.names.count))
        strings_add(&launch->writable, folder);
    strings_add_all(&launch->writable, strings_list(&expanded.write));
    strings_add_all(&launch->roots, strings_list(&launch->writable));
    strings_add_all(&launch->roots, strings_list(&expanded.read));
    if (!launch->problem && !server->remote)
        program_files(strings_list(&launch->argv), list_value(strings_list(&launch->env), "PATH"),
                      folder, workspace->ctx.home, &launch->programs);
    launch->identity = launch_identity(&expanded);
    launch->key =
        launch_key(launch, supervisor, server->global ? supervisor->config : workspace->config);
    return launch;
}

Launch *launch_for_commands(const Workspace *workspace, List environment) {
    WITH_RIGHTS_OF(workspace->service_user);
    SCOPED(Strings) kept = {0};
    Variables variables =
        variables_for_program(workspace, workspace->ctx.workspace, environment, &kept);
    SCOPED(Expanded) expanded = {0};
    Error error;
    Launch *launch = launch_new("");
    if (!workspace->config->commands_enabled)
        launch->problem = xstrdup("commands are turned off by commands.enabled");
    else if (!expand_commands(&expanded, workspace->config, &variables, &error))
        launch->problem = xstrdup(error.text);
    launch_fill(launch, &expanded, &workspace->config->commands_sandbox, &variables);
    environment_copy(&launch->env, variables.environment, git_names, true);
    strings_add(&launch->argv, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    return launch;
}

Launch *launch_for_agent(const Workspace *workspace, const char *name, List environment) {
    WITH_RIGHTS_OF(workspace->service_user);
    Variables variables = {environment, workspace->ctx.workspace, workspace->ctx.home,
                           .service = workspace->service_user ? (List)environ : NULL};
    SCOPED(Expanded) expanded = {0};
    SCOPED(SandboxConfig) sandbox = {0};
    Error error;
    Launch *launch = launch_new("");
    launch->agent = xstrdup(name);
    if (!expand_agent(&expanded, &sandbox, workspace->config, name, &variables, &error))
        launch->problem = xstrdup(error.text);
    launch_fill(launch, &expanded, &sandbox, &variables);
    environment_copy(&launch->env, environment, git_names, true);
    environment_copy(&launch->env, environment, agent_names, true);
    JSON_EACH (item, json_get(agent_profile(name), "inherit")) {
        AUTO_FREE char *inherited = json_cstring(item);
        environment_copy(&launch->env, environment, LIST(inherited), false);
    }
    return launch;
}

Launch *launch_keep(Launch *launch) {
    launch->references++;
    return launch;
}

void launch_drop(Launch *launch) {
    if (!launch || --launch->references > 0)
        return;
    Strings *lists[] = {&launch->argv,     &launch->env,          &launch->read,
                        &launch->write,    &launch->roots,        &launch->writable,
                        &launch->programs, &launch->fingerprints, &launch->variables,
                        &launch->remote,   &launch->hosts,        &launch->routes,
                        &launch->egress,   &launch->proxies,      &launch->masks};
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_clear(lists[i]);
    free(launch->server);
    free(launch->agent);
    free(launch->problem);
    free(launch->cwd);
    free(launch->place);
    free(launch);
}
