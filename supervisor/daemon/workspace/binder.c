#include "supervisor/daemon/workspace/binder.h"

#include "protocol/config/agents.h"
#include "protocol/config/egress.h"
#include "protocol/config/environment.h"
#include "protocol/redact/redact.h"

#include <sys/stat.h>
#include <unistd.h>

#define MAX_PROGRAM_FILES 4096

/* One launch in the making. `entries` and `sandbox.credentials` point into the config. */
struct BinderSlot {
    Launch *launch;
    VEC(const Json *) entries;
    SandboxConfig sandbox;
    bool registries, needs_program, needs_connector;
    Strings dummy_keys, proxies, masks; /* the connector's answer, until it is joined */
};

/* Whether it may turn out to be npx or uvx. */
static bool may_fetch_itself(const Json *entry) {
    AUTO_FREE char *command = json_cstring(json_get(entry, "command"));
    return command && (strstr(command, "${") || list_has(LIST("npx", "uvx"), path_name(command)));
}

static BinderSlot *slot_add(Binder *binder, LaunchKind kind, const char *name) {
    Launch *launch = *vec_push(&binder->launches, launch_new(kind, name));
    return vec_push(&binder->slots, (BinderSlot){launch, .sandbox.enabled = true});
}

static void slot_add_entry(BinderSlot *slot, const Json *entry) {
    if (!entry)
        return;
    vec_push(&slot->entries, entry);
    sandbox_config_read(&slot->sandbox, json_get(entry, "sandbox"));
}

static void slot_add_blocks(BinderSlot *slot, const Config *config, const char *key,
                            const char *name) {
    JSON_EACH (block, config_blocks(config))
        slot_add_entry(slot, name ? json_get(json_get(block, key), name) : json_get(block, key));
}

/* Settles all that no resolver may choose. */
static void slot_decide(BinderSlot *slot) {
    Launch *launch = slot->launch;
    const SandboxConfig *sandbox = &slot->sandbox;
    slot->needs_program = launch->kind != LAUNCH_REMOTE && launch->kind != LAUNCH_REVIEW;
    launch->sandbox = sandbox->enabled || !slot->needs_program;
    launch->network = sandbox->network || !sandbox->enabled || !slot->needs_program;
    launch->sizes = sandbox->sizes;
    launch->offline = sandbox->offline;
    LIST_EACH (host, launch->network ? NULL : strings_list(&sandbox->hosts)) {
        if (streq(host, HOSTS_REGISTRIES))
            slot->registries = true;
        else
            strings_add(&launch->hosts, host);
    }
    slot->registries |= !launch->network && !sandbox->offline && launch->kind == LAUNCH_SERVER &&
                        may_fetch_itself(slot->entries.data[0]);
    launch->asks_for_hosts = !launch->network && !sandbox->offline && launch->kind != LAUNCH_AGENT;
    slot->needs_connector = !slot->needs_program || launch->asks_for_hosts || slot->registries ||
                            launch->hosts.count || (sandbox->enabled && sandbox->credentials.count);
}

static void plan_server(Binder *binder, const ServerConfig *server) {
    BinderSlot *slot =
        slot_add(binder, server->remote ? LAUNCH_REMOTE : LAUNCH_SERVER, server->name);
    Launch *launch = slot->launch;
    const char *folder = server->global ? "" : binder->workspace->ctx.workspace;
    slot_add_entry(slot, server->source);
    slot->sandbox.offline = server->sandbox.offline;
    launch->global = server->global;
    launch->umask = server->remote ? 0 : binder->query.umask & ACCESSPERMS;
    launch->cwd = xstrdup(folder);
    strings_add_all(&launch->variables, binder->query.environment);
    if (!server->global && (!server->remote || server->path_args.names.count))
        strings_add(&launch->writable, folder);
    strings_add_all(&launch->roots, strings_list(&launch->writable));
    if (server->global && !config_server(binder->job.supervisor->config, server->name))
        launch->problem = xstrdup("a global server belongs at the top level of the config");
}

static void plan_session(Binder *binder, const Config *config) {
    BinderSlot *slot = slot_add(binder, LAUNCH_COMMANDS, "");
    slot_add_blocks(slot, config, "commands", NULL);
    slot->sandbox.offline = config->commands_sandbox.offline;
    strings_add(&slot->launch->argv, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    if (!config->commands_enabled)
        slot->launch->problem = xstrdup("commands are turned off by commands.enabled");

    slot = slot_add(binder, LAUNCH_REVIEW, "");
    slot_add_blocks(slot, config, "review", NULL);
    if (config->review_api == REVIEW_NONE)
        slot->launch->problem = xstrdup("no review model is set under \"review\" in the config");

    if (!binder->query.agent)
        return;
    slot = slot_add(binder, LAUNCH_AGENT, binder->query.agent->name);
    slot_add_entry(slot, agent_profile(slot->launch->agent));
    slot->sandbox.profile_routes = slot->sandbox.credentials.count;
    slot_add_blocks(slot, config, "agents", slot->launch->agent);
}

/* Only these members of an entry: its sandbox's credentials are for a connector. */
static void ask_program(const Binder *binder, const BinderSlot *slot, Link *user) {
    const Launch *launch = slot->launch;
    const SandboxConfig *sandbox = &slot->sandbox;
    SCOPED(Buf) entries = {0};
    buf_putc(&entries, '[');
    VEC_EACH (entry, &slot->entries) {
        json_put_comma(&entries);
        buf_putc(&entries, '{');
        LIST_EACH (key, LIST("command", "args", "cwd", "env", "envFile"))
            if (json_get(*entry, key))
                json_add_raw(&entries, key, json_raw(json_get(*entry, key)));
        buf_putc(&entries, '}');
    }
    buf_putc(&entries, ']');
    link_send(user, resolve_program, launch->kind, launch->agent ?: launch->server, launch->global,
              buf_str(&entries), sandbox->enabled, sandbox->network, sandbox->offline,
              strings_list(&sandbox->hosts), strings_list(&sandbox->read),
              strings_list(&sandbox->write), launch->agent ? binder->query.agent->argv : NULL);
}

static void ask_connector(const BinderSlot *slot, ReviewApi api, Link *trusted) {
    const Launch *launch = slot->launch;
    const Json **items = slot->needs_program ? slot->sandbox.credentials.data : slot->entries.data;
    SCOPED(Buf) entries = {0};
    buf_putc(&entries, '[');
    for (size_t i = 0;
         i < (slot->needs_program ? slot->sandbox.credentials.count : slot->entries.count); i++) {
        json_put_comma(&entries);
        buf_put(&entries, json_raw(items[i]));
    }
    buf_putc(&entries, ']');
    link_send(trusted, resolve_connector, launch->kind, launch->agent ?: launch->server,
              launch->global, buf_str(&entries), slot->sandbox.profile_routes, api);
}

/* A service user can read what their own programs are given, so those get no secret of the
 * supervisor's. An agent is its caller's own program, so the caller's variables come first. */
static void begin(const Binder *binder, Link *link, const Identity *service_user) {
    const Workspace *workspace = binder->workspace;
    List environment = binder->query.environment;
    SCOPED(Strings) kept = {0};
    SCOPED(Strings) for_agent = {0};
    if (service_user) {
        strings_add_owned(&kept, xprintf("HOME=%s", workspace->ctx.home));
        strings_add_owned(&kept, xprintf("USER=%s", workspace->ctx.user));
        environment_add_plain(&kept, environment);
        environment_add_network(&kept, environment, false);
    }
    strings_add_all(&for_agent, binder->query.agent ? binder->query.agent->env : NULL);
    if (binder->query.agent && workspace->identity.uid == geteuid())
        strings_add_all(&for_agent, environment);
    link_send(link, resolve_begin, workspace->ctx.workspace, workspace->ctx.home,
              workspace->service_user != NULL, service_user ? strings_list(&kept) : environment,
              strings_list(&for_agent),
              resolver_files_with_text(workspace->supervisor, service_user), fingerprint_salt());
}

static size_t ask(ResolverJob *job, Link *user, Link *trusted) {
    const Binder *binder = (Binder *)job;
    size_t answers = 0;
    begin(binder, user, job->service_user);
    if (job->service_user)
        begin(binder, trusted, NULL);
    VEC_EACH (slot, &binder->slots) {
        if (slot->needs_program)
            ask_program(binder, slot, user);
        if (slot->needs_connector)
            ask_connector(slot, workspace_newest_config(binder->workspace)->review_api, trusted);
        answers += (size_t)slot->needs_program + slot->needs_connector;
    }
    return answers;
}

static void take_secrets(Launch *launch, const char *problem, List fingerprints) {
    if (problem[0] && !launch->problem)
        launch->problem = xstrdup(problem);
    strings_add_all(&launch->fingerprints, fingerprints);
}

static bool are_paths(List paths, size_t max) {
    LIST_EACH (path, paths)
        if (path[0] != '/')
            return false;
    return list_count(paths) <= max;
}

static bool is_within_config(const BinderSlot *slot, const Message_program_resolved *answer) {
    const Launch *launch = slot->launch;
    LIST_EACH (host, answer->registries)
        if (!(slot->registries || launch->asks_for_hosts) || host[0] != HOST_TRUSTED)
            return false;
    return are_paths(answer->read, slot->sandbox.read.count) &&
           are_paths(answer->write, slot->sandbox.write.count) &&
           are_paths(answer->certificates, launch->network || slot->needs_connector
                                               ? list_count(certificate_variables)
                                               : 0) &&
           are_paths(answer->programs, MAX_PROGRAM_FILES) &&
           list_count(answer->registries) <= MAX_HOSTS &&
           (answer->problem[0] || launch->kind != LAUNCH_SERVER || answer->argv[0]);
}

/* A stored name, so it is kept to its own alphabet. */
static void take_identity(Launch *launch, const char *hex) {
    memcpy(launch->identity.hex, hex,
           MIN(strspn(hex, "0123456789abcdef"), sizeof(launch->identity.hex) - 1));
}

static bool take_program(const Binder *binder, BinderSlot *slot,
                         const Message_program_resolved *answer) {
    Launch *launch = slot->launch;
    if (!is_within_config(slot, answer))
        return false;
    take_secrets(launch, answer->problem, answer->fingerprints);
    strings_add_all(&launch->masks, answer->masks);
    strings_add_all(&launch->env, answer->env);
    LIST_EACH (host, answer->registries) {
        if (slot->registries)
            strings_add(&launch->hosts, host);
        else
            strings_add_owned(&launch->egress, xprintf(EGRESS_OFFER "%s", host));
    }
    strings_add_all(&launch->read, answer->read);
    strings_add_all(&launch->write, answer->write);
    LIST_EACH (path, answer->certificates)
        strings_add_once(&launch->read, path);
    if (!binder->job.service_user) /* or the user's files would steer the administrator's keys */
        environment_copy(&launch->proxies, answer->proxies, proxy_variables, true);
    if (launch->kind != LAUNCH_SERVER)
        return true;
    take_identity(launch, answer->identity);
    strings_add_all(&launch->argv, answer->argv);
    strings_add_all(&launch->programs, answer->programs);
    strings_add_all(&launch->writable, answer->write);
    LIST_EACH (path, answer->write)
        strings_add_once(&launch->roots, path);
    LIST_EACH (path, answer->read)
        strings_add_once(&launch->roots, path);
    if (answer->cwd[0] && json_get(slot->entries.data[0], "cwd")) {
        free(launch->cwd);
        launch->cwd = xstrdup(answer->cwd);
    }
    return true;
}

static bool take_connector(BinderSlot *slot, const Message_connector_resolved *answer) {
    Launch *launch = slot->launch;
    take_secrets(launch, answer->problem, answer->fingerprints);
    strings_add_all(&slot->masks, answer->masks);
    if (!slot->needs_program) {
        take_identity(launch, answer->identity);
        strings_add_all(&launch->remote, answer->settings);
        strings_add_all(&launch->env, answer->env);
        launch->url = xstrdup(answer->url);
        launch->model = xstrdup(answer->model);
        return true;
    }
    strings_add_all(&launch->egress, answer->settings);
    strings_add_all(&launch->routes, answer->routes);
    strings_add_all(&slot->dummy_keys, answer->env);
    strings_add_all(&slot->proxies, answer->proxies);
    size_t routes = 0;
    LIST_EACH (setting, answer->settings)
        routes += starts_with(setting, "route=");
    return routes == launch->routes.count && routes <= slot->sandbox.credentials.count;
}

static bool take(ResolverJob *job, Message *answer) {
    Binder *binder = (Binder *)job;
    const bool is_program = answer->type == MESSAGE_program_resolved;
    size_t *next = is_program ? &binder->next_program : &binder->next_connector;
    while ((is_program || answer->type == MESSAGE_connector_resolved) &&
           *next < binder->slots.count) {
        BinderSlot *slot = &binder->slots.data[(*next)++];
        if (is_program && slot->needs_program)
            return take_program(binder, slot, &answer->program_resolved);
        if (!is_program && slot->needs_connector)
            return take_connector(slot, &answer->connector_resolved);
    }
    return false;
}

/* Joins the two answers, which may come in either order. */
static void slot_join(BinderSlot *slot) {
    Launch *launch = slot->launch;
    Strings env = {0};
    strings_add_all(&env, strings_list(&slot->dummy_keys));
    VEC_EACH (setting, &launch->env) {
        AUTO_FREE char *name = str_dup((Str){*setting, strcspn(*setting, "=")});
        if (!list_value(strings_list(&slot->dummy_keys), name))
            strings_add(&env, *setting);
    }
    strings_clear(&launch->env);
    launch->env = env;
    VEC_EACH (setting, &slot->proxies)
        environment_add(&launch->proxies, *setting);
    strings_add_all(&launch->masks, strings_list(&slot->masks));
}

static void slots_clear(Binder *binder) {
    VEC_EACH (slot, &binder->slots) {
        vec_clear(&slot->entries);
        sandbox_config_clear(&slot->sandbox);
        strings_clear(&slot->dummy_keys);
        strings_clear(&slot->proxies);
        strings_clear(&slot->masks);
    }
    vec_clear(&binder->slots);
    binder->next_program = binder->next_connector = 0;
}

static void done(ResolverJob *job, const char *problem) {
    Binder *binder = (Binder *)job;
    binder->problem = problem ? xstrdup(problem) : NULL;
    VEC_EACH (slot, &binder->slots) {
        Launch *launch = slot->launch;
        if (problem && !launch->problem)
            launch->problem = xprintf("%s. `postern reload` tries again", problem);
        slot_join(slot);
        launch_name(launch, job->supervisor,
                    launch->global ? job->supervisor->config
                                   : workspace_newest_config(binder->workspace));
    }
    slots_clear(binder);
    workspace_changed(binder->workspace);
}

static void binder_clear(Binder *binder) {
    resolver_cancel(&binder->job);
    slots_clear(binder);
    VEC_EACH (launch, &binder->launches)
        launch_drop(*launch);
    vec_clear(&binder->launches);
    free(steal(&binder->problem));
}

void binder_restart(Binder *binder) {
    const Config *config = workspace_newest_config(binder->workspace);
    bool asks = false;
    binder_clear(binder);
    if (!binder->query.only)
        plan_session(binder, config);
    VEC_EACH (server, &config->servers)
        if (!binder->query.only || streq(binder->query.only, server->name))
            plan_server(binder, server);
    VEC_EACH (slot, &binder->slots) {
        slot_decide(slot);
        VEC_EACH (cap, &config->host_caps)
            strings_add_owned(&slot->launch->egress, xprintf(EGRESS_CAP "%s", *cap));
        /* A server that is off is filled in all the same, so that its secrets are known. */
        if (slot->launch->problem && !slot->launch->server[0])
            slot->needs_program = slot->needs_connector = false;
        asks |= slot->needs_program || slot->needs_connector;
    }
    if (asks)
        resolver_submit(&binder->job);
    else
        done(&binder->job, NULL);
}

Binder *binder_new(Workspace *workspace, const BinderQuery *query) {
    static const ResolverKind kind = {ask, take, done};
    Binder *binder = NEW(Binder);
    *binder =
        (Binder){{&kind, workspace->supervisor, workspace->service_user, workspace->ctx.workspace},
                 workspace,
                 *query};
    binder_restart(binder);
    return binder;
}

bool binder_is_busy(const Binder *binder) {
    return binder && binder->job.deadline;
}

void binder_free(Binder *binder) {
    if (binder)
        binder_clear(binder);
    free(binder);
}
