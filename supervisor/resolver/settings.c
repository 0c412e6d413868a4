/* Filling in the config's entries, and deriving from them all that needs a secret's value. */
#include "protocol/config/agents.h"
#include "protocol/config/audit.h"
#include "protocol/config/egress.h"
#include "protocol/config/environment.h"
#include "protocol/config/forward.h"
#include "protocol/config/registries.h"
#include "protocol/config/secrets.h"
#include "protocol/redact/mask.h"
#include "protocol/redact/redact.h"
#include "supervisor/launcher/plan/program.h"
#include "supervisor/launcher/plan/user_places.h"
#include "supervisor/resolver/resolver.h"

#define TOO_LARGE "its settings are too large once they are filled in"

/* clang-format off */
static const List agent_names = LIST(
    "CI", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "FORCE_COLOR", "SHELL", "EDITOR", "VISUAL");
static const List git_names = LIST(
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL");
/* clang-format on */

static Variables variables_for(LaunchKind kind, bool global) {
    static const char *const nothing[] = {NULL};
    const ResolverState *state = &resolver_state;
    return (Variables){
        .environment = strings_list(kind == LAUNCH_AGENT ? &state->agent_env : &state->env),
        .workspace = global ? "" : state->workspace,
        .home = state->home,
        .service = state->service ? strings_list(&state->env) ?: nothing : NULL,
    };
}

static void describe_secrets(const Expanded *expanded, Strings *fingerprints, Strings *masks) {
    fingerprints_of(fingerprints, strings_list(&expanded->secrets));
    VEC_EACH (credential, &expanded->credentials) {
        if (!list_has(strings_list(&expanded->secrets), *credential))
            fingerprints_of(fingerprints, LIST(*credential));
        char *mask = mask_fingerprints(str(*credential));
        if (mask)
            strings_add_owned(masks, mask);
    }
}

/* It is stored, and has no salt, so secrets are cut out. A new token is also no new program. */
static Digest identity_of(const Expanded *expanded) {
    SCOPED(Buf) all = {0};
    List url = LIST(list_value(strings_list(&expanded->remote), "url"));
    LIST_EACH (word, url[0] ? url : strings_list(&expanded->argv)) {
        AUTO_FREE char *rest = xstrdup(word);
        LIST_EACH (secret, strings_list(&expanded->secrets)) {
            size_t length = strlen(secret);
            for (char *at = rest; length >= REDACT_MIN_SECRET && (at = strstr(at, secret));)
                memmove(at, at + length, strlen(at + length) + 1);
        }
        buf_printf(&all, "%zu:%s;", strlen(rest), rest);
    }
    return digest_of(buf_str(&all));
}

static bool name_problem(LaunchKind kind, const char *name, Error *error) {
    if (kind == LAUNCH_AGENT)
        return error_prefix(error, "agents.%s", name);
    return kind == LAUNCH_COMMANDS && error_prefix(error, "commands");
}

/* Adds to `env` what a program with some network inherits. */
static void inherit_network(Expanded *expanded, List environment, bool whole,
                            Strings *certificates) {
    List named = strings_list(&expanded->cas);
    if (whole)
        environment_add_network(&expanded->env, environment, false);
    environment_copy(&expanded->env, environment, certificate_variables, true);
    environment_copy(&expanded->env, named, certificate_variables, true);
    LIST_EACH (name, certificate_variables) {
        const char *path = list_value(environment, name) ?: list_value(named, name);
        AUTO_FREE char *real = path && path[0] == '/' ? realpath(path, NULL) : NULL;
        if (real)
            strings_add_once(certificates, path);
    }
}

static bool asks_for_hosts(const Message_resolve_program *request) {
    return request->sandbox && !request->network && !request->offline &&
           request->kind != LAUNCH_AGENT;
}

/* A person may allow the user's registries, even private ones. Commands read the user's settings
 * for them, so they get only the variables that the user has set: those outrank a project's files.
 */
static void find_registries(Expanded *expanded, const Variables *variables, Strings *registries) {
    SCOPED(Expanded) found = {0};
    Filler filler = {variables, false, &found.secrets};
    strings_add_all(&found.write, strings_list(&expanded->write));
    strings_add_all(&found.stated, strings_list(&expanded->stated));
    registries_add(&found, &filler, REGISTRY_ALL);
    strings_add_all(registries, strings_list(&found.hosts));
    strings_add_all(&expanded->cas, strings_list(&found.cas));
    VEC_EACH (setting, &found.env)
        LIST_EACH (own, variables->environment)
            if (strncasecmp(own, *setting, strcspn(*setting, "=") + 1) == 0)
                environment_add(&expanded->env, *setting);
}

static void inherit(Expanded *expanded, const Message_resolve_program *request, List environment,
                    Strings *certificates) {
    const bool whole_network = request->network || !request->sandbox;
    environment_add_plain(&expanded->env, environment);
    if (whole_network || expanded->hosts.count || asks_for_hosts(request))
        inherit_network(expanded, environment, whole_network, certificates);
    if (request->kind != LAUNCH_SERVER)
        environment_copy(&expanded->env, environment, git_names, true);
    if (request->kind != LAUNCH_SERVER && request->sandbox)
        places_inherit(&expanded->env, environment, resolver_state.home, resolver_state.workspace);
    if (request->kind != LAUNCH_AGENT)
        return;
    environment_copy(&expanded->env, environment, agent_names, true);
    JSON_EACH (item, json_get(agent_profile(request->name), "inherit")) {
        AUTO_FREE char *inherited = json_cstring(item);
        environment_copy(&expanded->env, environment, LIST(inherited), false);
    }
}

static bool expand_program(Expanded *expanded, const Message_resolve_program *request,
                           const Variables *variables, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(SandboxConfig)
    sandbox = {
        .enabled = request->sandbox, .network = request->network, .offline = request->offline};
    strings_add_all(&sandbox.hosts, request->hosts);
    strings_add_all(&sandbox.read, request->read);
    strings_add_all(&sandbox.write, request->write);
    const Json *entries = json_parse(&doc, request->entries, error);
    const ServerConfig server = {
        .global = request->global, .sandbox = sandbox, .source = json_first(entries, JSON_ARRAY)};
    if (!entries)
        return false;
    if (request->kind == LAUNCH_SERVER)
        return expand_server(expanded, &server, variables, error);
    return expand_entries(expanded, entries, &sandbox, request->kind == LAUNCH_AGENT, variables,
                          error) ||
           name_problem(request->kind, request->name, error);
}

void resolve_program(const Message_resolve_program *request) {
    Variables variables = variables_for(request->kind, request->global);
    variables.without_routes = true;
    SCOPED(Expanded) expanded = {0};
    SCOPED(Strings) certificates = {0};
    SCOPED(Strings) registries = {0};
    SCOPED(Strings) proxies = {0};
    SCOPED(Strings) programs = {0};
    SCOPED(Strings) fingerprints = {0};
    SCOPED(Strings) masks = {0};
    Error error;
    bool ok = expand_program(&expanded, request, &variables, &error);
    if (ok && request->kind == LAUNCH_COMMANDS && asks_for_hosts(request) &&
        !list_has(request->hosts, HOSTS_REGISTRIES))
        find_registries(&expanded, &variables, &registries);
    inherit(&expanded, request, variables.environment, &certificates);
    VEC_EACH (host, &expanded.hosts)
        if (ok && **host == HOST_TRUSTED)
            strings_add(&registries, *host);
    environment_copy(&proxies, strings_list(&expanded.stated), proxy_variables, true);
    if (ok && request->kind == LAUNCH_SERVER)
        program_files(strings_list(&expanded.argv), list_value(strings_list(&expanded.env), "PATH"),
                      variables.workspace, variables.home, &programs);
    secrets_from_arguments(&expanded.secrets, request->argv);
    describe_secrets(&expanded, &fingerprints, &masks);
    const Digest identity = identity_of(&expanded);
    if (!resolver_answer(
            resolver_state.supervisor,
            MESSAGE_OF(program_resolved, .problem = ok ? "" : error.text, .cwd = expanded.cwd,
                       .argv = strings_list(&expanded.argv), .env = strings_list(&expanded.env),
                       .read = strings_list(&expanded.read), .write = strings_list(&expanded.write),
                       .certificates = strings_list(&certificates),
                       .registries = strings_list(&registries), .proxies = strings_list(&proxies),
                       .programs = strings_list(&programs), .identity = identity.hex,
                       .fingerprints = strings_list(&fingerprints), .masks = strings_list(&masks))))
        link_send(resolver_state.supervisor, program_resolved, .problem = TOO_LARGE);
}

static bool expand_connector(Expanded *expanded, const Message_resolve_connector *request,
                             const Variables *variables, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *entries = json_parse(&doc, request->entries, error);
    const ServerConfig server = {
        .global = request->global, .remote = true, .source = json_first(entries, JSON_ARRAY)};
    if (!entries)
        return false;
    if (request->kind == LAUNCH_REMOTE)
        return expand_server(expanded, &server, variables, error);
    if (request->kind == LAUNCH_REVIEW)
        return expand_review_entries(expanded, entries, request->review_api, variables, error);
    SCOPED(SandboxConfig) sandbox = {.profile_routes = request->profile_routes};
    JSON_EACH (entry, entries)
        vec_push(&sandbox.credentials, entry);
    Filler filler = {variables, request->global, &expanded->secrets,
                     .credentials = request->kind == LAUNCH_AGENT ? NULL : &expanded->credentials};
    return egress_expand_routes(expanded, &filler, &sandbox, error) ||
           name_problem(request->kind, request->name, error);
}

void resolve_connector(const Message_resolve_connector *request) {
    const bool is_remote = request->kind == LAUNCH_REMOTE,
               is_review = request->kind == LAUNCH_REVIEW;
    Variables variables = variables_for(request->kind, request->global);
    variables.for_connector = is_remote || is_review;
    variables.read_as_user = resolver_state.service ? user_file_ask : NULL;
    SCOPED(Expanded) expanded = {0};
    SCOPED(Strings) proxies = {0};
    SCOPED(Strings) fingerprints = {0};
    SCOPED(Strings) masks = {0};
    Error error;
    bool ok = expand_connector(&expanded, request, &variables, &error);
    environment_copy(&proxies, variables.service ?: variables.environment, proxy_variables, true);
    environment_copy(&proxies, variables.service ?: variables.environment, LIST("SSL_CERT_DIR"),
                     true);
    describe_secrets(&expanded, &fingerprints, &masks);
    const Digest identity = identity_of(&expanded);
    const Strings *settings = is_remote   ? &expanded.remote
                              : is_review ? &expanded.headers
                                          : &expanded.egress;
    if (!resolver_answer(
            resolver_state.supervisor,
            MESSAGE_OF(connector_resolved, .problem = ok ? "" : error.text,
                       .settings = strings_list(settings), .routes = strings_list(&expanded.routes),
                       .env = strings_list(is_remote ? &proxies : &expanded.env),
                       .proxies = strings_list(&proxies), .url = expanded.url,
                       .model = expanded.model, .identity = identity.hex,
                       .fingerprints = strings_list(&fingerprints), .masks = strings_list(&masks))))
        link_send(resolver_state.supervisor, connector_resolved, .problem = TOO_LARGE);
}

void resolve_audit(const Message_resolve_audit *request) {
    const Variables variables = variables_for(LAUNCH_SERVER, true);
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Collectors) collectors = {0};
    const Json *setting = json_parse(&doc, request->setting, IGNORE_ERROR);
    uint8_t key[ED25519_KEY_BYTES] = {0};
    Error error;
    bool ok = request->collectors || audit_key_expand(key, setting, &variables, &error);
    collectors_expand(&collectors, request->collectors ? setting : NULL, &variables);
    VEC_EACH (each, &collectors) {
        fingerprints_of(&each->fingerprints, strings_list(&each->secrets));
        link_send(resolver_state.supervisor, collector_resolved, each->name, each->problem,
                  each->otlp, each->message_bytes, each->timeout_ms, each->settle_ms,
                  strings_list(&each->settings), strings_list(&each->fingerprints));
    }
    resolver_answer(resolver_state.supervisor, MESSAGE_OF(audit_resolved, ok ? "" : error.text,
                                                          {(const char *)key, sizeof(key)}));
}
