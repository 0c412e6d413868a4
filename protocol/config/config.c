/* Building a Config from a plan. The supervisor and its children run the same code. */
#include "protocol/config/layout.h"

#include <math.h>

/* A plan wraps the file's values in a few more levels. */
#define PLAN_DEPTH (JSON_MAX_DEPTH + 4)

const char *const unmatched_words[] = {"contain", "ask", "deny", NULL};
const char *const mode_words[] = {"default", "auto", "full", NULL};
const char *const exposure_words[] = {"direct", "gateway", "deferred", "hidden", NULL};
const char *const elicit_words[] = {"none", "tools", "all", NULL};
const char *const server_sections[] = {"mcpServers", "servers", NULL};

bool entry_is_enabled(const Json *server) {
    return !json_is_true(json_get(server, "disabled")) &&
           !json_is_false(json_get(server, "enabled"));
}

const Json *entry_url(const Json *server) {
    LIST_EACH (key, LIST("httpUrl", "url", "serverUrl"))
        if (json_is(json_get(server, key), JSON_STRING))
            return json_get(server, key);
    return NULL;
}

static const Config defaults = {
    .undo = {.bytes = 2048 * MIB, .keep_ms = (uint64_t)14 * 24 * 3600 * 1000},
    .elicit = ELICIT_TOOLS,
    .commands_enabled = true,
    .commands_sandbox = {.enabled = true},
    .timeouts = {.connect = 5000,
                 .start = 90000,
                 .idle = 30000,
                 .call = 120000,
                 .review = 30000,
                 .approval = 120000,
                 .list = 4000,
                 .reclaim = 300000,
                 .supervisor = 30000,
                 .sandbox = 3600000},
    .limits = {.tools = 128,
               .message_bytes = 64 * MIB,
               .tool_output_bytes = 32 * KIB,
               .jobs = 32,
               .connections = 16,
               .receipt_bytes = MIB,
               .retries = 2},
};

/* ---- Each of these leaves its target alone where the key is absent ---- */

static void read_bool(bool *target, const Json *value) {
    if (value)
        *target = json_is_true(value);
}

static void read_choice(bool *target, const Json *value, const char *when_true) {
    if (value)
        *target = json_string_is(value, when_true);
}

static void read_count(size_t *target, const Json *value) {
    if (value)
        *target = (size_t)json_double(value, 0);
}

static void read_seconds(uint64_t *ms, const Json *value) {
    double seconds = json_double(value, -1);
    /* A tiny limit must not round to 0, which is no limit. */
    if (seconds >= 0)
        /* Rounded by hand, which spares each monitor the loading of libm. */
        *ms = MAX((uint64_t)(seconds * 2000 + 1) / 2, (uint64_t)(seconds > 0));
}

static void read_timeouts(Timeouts *timeouts, const Json *section) {
    read_seconds(&timeouts->connect, json_get(section, "connect"));
    read_seconds(&timeouts->start, json_get(section, "start"));
    read_seconds(&timeouts->idle, json_get(section, "idle"));
    read_seconds(&timeouts->call, json_get(section, "call"));
    read_seconds(&timeouts->run, json_get(section, "run"));
    read_seconds(&timeouts->review, json_get(section, "review"));
    read_seconds(&timeouts->approval, json_get(section, "approval"));
    read_seconds(&timeouts->list, json_get(section, "list"));
    read_seconds(&timeouts->reclaim, json_get(section, "reclaim"));
    read_seconds(&timeouts->supervisor, json_get(section, "supervisor"));
    read_seconds(&timeouts->sandbox, json_get(section, "sandbox"));
    if (json_get(section, "idle"))
        timeouts->idle_from_start = true;
    if (json_get(section, "call"))
        timeouts->call_given = true;
}

static void read_limits(Limits *limits, const Json *section) {
    read_count(&limits->tools, json_get(section, "tools"));
    read_count(&limits->message_bytes, json_get(section, "messageBytes"));
    read_count(&limits->jobs, json_get(section, "jobs"));
    read_count(&limits->tool_output_bytes, json_get(section, "toolOutputBytes"));
    read_count(&limits->connections, json_get(section, "connections"));
    read_count(&limits->receipt_bytes, json_get(section, "receiptBytes"));
    read_count(&limits->retries, json_get(section, "retries"));
}

const char *const effort_words[] = {"none", "minimal", "low", "medium",
                                    "high", "xhigh",   "max", NULL};

static void read_review(ReviewSettings *review, const Json *section) {
    read_count(&review->max_tokens, json_get(section, "maxTokens"));
    read_count(&review->context_tokens, json_get(section, "contextTokens"));
    LIST_EACH (word, effort_words)
        if (json_string_is(json_get(section, "effort"), word))
            review->effort = word;
    if (json_get(section, "structured"))
        review->unstructured = json_is_false(json_get(section, "structured"));
}

void sandbox_config_read(SandboxConfig *sandbox, const Json *section) {
    if (section)
        sandbox->enabled = !json_is_false(section);
    const Json *network = json_get(section, "network");
    if (network) {
        sandbox->network = json_is_true(network);
        sandbox->offline = json_is_false(network);
    }
    if (json_is(network, JSON_BOOL))
        strings_clear(&sandbox->hosts);
    append_texts(&sandbox->hosts, network);
    JSON_EACH (entry, json_get(section, "credentials"))
        vec_push(&sandbox->credentials, entry);
    append_texts(&sandbox->read, json_get(section, "read"));
    append_texts(&sandbox->write, json_get(section, "write"));
    read_count(&sandbox->sizes.memory, json_get(section, "memory"));
    read_count(&sandbox->sizes.tmp, json_get(section, "tmpBytes"));
    read_count(&sandbox->sizes.home, json_get(section, "homeBytes"));
}

void sandbox_config_clear(SandboxConfig *sandbox) {
    strings_clear(&sandbox->hosts);
    vec_clear(&sandbox->credentials);
    strings_clear(&sandbox->read);
    strings_clear(&sandbox->write);
}

/* ---- Servers ---- */

typedef struct NamedTool {
    const Json *exposure, *timeouts;
    unsigned included; /* a bit for each include list that names it */
    bool excluded;
} NamedTool;

static NamedTool *tool_entry(ToolSettings *tools, Str name) {
    NamedTool *tool = map_get(&tools->named, name);
    if (!tool)
        map_put(&tools->named, name, tool = NEW(NamedTool));
    return tool;
}

static NamedTool *named_tool(ToolSettings *tools, const Json *name) {
    SCOPED(Buf) scratch = {0};
    return tool_entry(tools, json_string(name, &scratch));
}

static void exclude_tool(ToolSettings *tools, Str name) {
    tools->all_excluded |= str_equal(name, str("*"));
    tool_entry(tools, name)->excluded = true;
}

static bool holds(const Json *list, const char *text) {
    JSON_EACH (item, list)
        if (json_string_is(item, text))
            return true;
    return false;
}

static void read_included(ToolSettings *tools, const Json *list, unsigned bit) {
    if (!list || holds(list, "*"))
        return;
    tools->include_lists |= bit;
    JSON_EACH (name, list)
        named_tool(tools, name)->included |= bit;
}

static void read_tools(ToolSettings *tools, const Json *entry) {
    tools->usual = word_index(json_get(entry, "exposure"), exposure_words, EXPOSURE_DIRECT);
    JSON_EACH_MEMBER (name, exposure, json_get(entry, "toolExposure"))
        named_tool(tools, name)->exposure = exposure;
    JSON_EACH_MEMBER (name, timeouts, json_get(entry, "toolTimeouts"))
        named_tool(tools, name)->timeouts = timeouts;
    read_included(tools, json_get(entry, "includeTools"), 1);
    read_included(tools, json_get(entry, "tools"), 2);
    SCOPED(Buf) scratch = {0};
    LIST_EACH (key, LIST("excludeTools", "disabledTools"))
        JSON_EACH (name, json_get(entry, key))
            exclude_tool(tools, json_string(name, &scratch));
}

static const NamedTool *find_tool(const ServerConfig *server, const char *name) {
    static const NamedTool unnamed;
    const NamedTool *tool = map_get(&server->tools.named, str(name));
    return tool ? tool : &unnamed;
}

Exposure server_exposure(const ServerConfig *server, const char *tool) {
    const NamedTool *named = find_tool(server, tool);
    if (server->tools.all_excluded || named->excluded ||
        named->included != server->tools.include_lists)
        return EXPOSURE_HIDDEN;
    return word_index(named->exposure, exposure_words, server->tools.usual);
}

Timeouts server_tool_timeouts(const ServerConfig *server, const char *tool) {
    Timeouts timeouts = server->timeouts;
    const Json *own = find_tool(server, tool)->timeouts;
    if (own)
        read_timeouts(&timeouts, own);
    return timeouts;
}

static NameList name_list(const Json *list) {
    NameList names = {.given = list != NULL};
    append_texts(&names.names, list);
    return names;
}

static ServerConfig server_from(const char *name, const Json *entry, Timeouts timeouts) {
    const Json *prefix = json_get(entry, "prefix");
    ServerConfig server = {
        .name = xstrdup(name),
        .prefix = prefix ? json_cstring(prefix) : xprintf("%s__", name),
        .global = json_string_is(json_get(entry, "connectionScope"), "global"),
        .remote = entry_url(entry) != NULL,
        .hold_pins = !json_string_is(json_get(entry, "pinning"), "warn"),
        .sampling = json_is_true(json_get(entry, "sampling")),
        .agent_roots = json_string_is(json_get(entry, "roots"), "agent"),
        .read_only = name_list(json_get(entry, "readOnly")),
        .deletes = name_list(json_get(entry, "deletes")),
        .path_args = name_list(json_get(entry, "pathArgs")),
        .sandbox = {.enabled = true},
        .timeouts = timeouts,
        .source = entry,
    };
    sandbox_config_read(&server.sandbox, json_get(entry, "sandbox"));
    read_timeouts(&server.timeouts, json_get(entry, "timeouts"));
    read_tools(&server.tools, entry);
    return server;
}

static void server_clear(ServerConfig *server) {
    free(server->name);
    free(server->prefix);
    strings_clear(&server->read_only.names);
    strings_clear(&server->deletes.names);
    strings_clear(&server->path_args.names);
    sandbox_config_clear(&server->sandbox);
    map_free_values(&server->tools.named);
}

static bool is_switched_off(const Json *blocks, const char *name) {
    JSON_EACH (block, blocks) {
        const Json *mcp = json_get(block, "mcp");
        const Json *allowed[] = {json_get(mcp, "allowed"), json_get(block, "allowMCPServers")};
        for (size_t i = 0; i < COUNT(allowed); i++)
            if (allowed[i] && !holds(allowed[i], name))
                return true;
        if (holds(json_get(mcp, "excluded"), name) ||
            holds(json_get(block, "excludeMCPServers"), name) ||
            holds(json_get(block, "disabledMcpServers"), name))
            return true;
    }
    return false;
}

/* Gemini CLI's lists for all servers at once. A name there may start with its server's. */
static void read_excluded_everywhere(ServerConfig *server, const Json *list) {
    AUTO_FREE char *older = xprintf("%s__", server->name);
    AUTO_FREE char *newer = xprintf("mcp_%s_", server->name);
    JSON_EACH (item, list) {
        AUTO_FREE char *name = json_cstring(item);
        LIST_EACH (prefix, LIST("", older, newer))
            if (starts_with(name, prefix))
                exclude_tool(&server->tools, str(name + strlen(prefix)));
    }
}

void named_entries_clear(NamedEntries *entries) {
    strings_clear(&entries->names);
    map_clear(&entries->latest);
}

void named_entries_add(NamedEntries *entries, const Json *object) {
    JSON_EACH_MEMBER (key, value, object) {
        AUTO_FREE char *name = json_cstring(key);
        if (!map_put(&entries->latest, str(name), (void *)value))
            strings_add(&entries->names, name);
    }
}

static void read_servers(Config *config, const Json *blocks) {
    SCOPED(NamedEntries) servers = {0};
    JSON_EACH (block, blocks)
        JSON_EACH_MEMBER (key, section, block)
            if (word_index(key, server_sections, -1) >= 0)
                named_entries_add(&servers, section);
    LIST_EACH (name, strings_list(&servers.names)) {
        const Json *entry = map_get(&servers.latest, str(name));
        if (entry_is_enabled(entry) && !is_switched_off(blocks, name))
            vec_push(&config->servers, server_from(name, entry, config->timeouts));
    }
    const Json *top = json_first(blocks, JSON_ARRAY);
    VEC_EACH (server, &config->servers) {
        read_excluded_everywhere(server, json_get(top, "excludeTools"));
        read_excluded_everywhere(server, json_get(json_get(top, "tools"), "exclude"));
    }
}

const ServerConfig *config_server(const Config *config, const char *name) {
    VEC_EACH (server, &config->servers)
        if (streq(server->name, name))
            return server;
    return NULL;
}

/* ---- The whole ---- */

const Json *config_top_key(const Config *config, const char *key) {
    return json_get(json_first(json_get(config->doc.nodes.data, "blocks"), JSON_ARRAY), key);
}

static void read_undo(UndoLimits *undo, const Json *section) {
    const double day_ms = 24 * 3600 * 1000;
    undo->bytes = (uint64_t)json_double(json_get(section, "bytes"), (double)undo->bytes);
    if (json_get(section, "days"))
        undo->keep_ms = (uint64_t)(json_double(json_get(section, "days"), 0) * day_ms);
}

static void read_block(Config *config, const Json *block, bool *accept_risk) {
    const Json *permissions = json_get(block, "permissions");
    config->mode = word_index(json_get(permissions, "mode"), mode_words, config->mode);
    read_bool(accept_risk, json_get(permissions, "acceptRisk"));
    config->unmatched =
        word_index(json_get(permissions, "unmatched"), unmatched_words, config->unmatched);
    read_bool(&config->allow_env_files, json_get(permissions, "allowEnvFiles"));
    append_texts(&config->protect, json_get(permissions, "protect"));

    const Json *commands = json_get(block, "commands");
    read_bool(&config->commands_enabled, json_get(commands, "enabled"));
    sandbox_config_read(&config->commands_sandbox, json_get(commands, "sandbox"));

    const Json *review = json_get(block, "review"), *api = json_get(review, "api");
    if (api || (review && config->review_api == REVIEW_NONE))
        config->review_api = json_string_is(api, "anthropic") ? REVIEW_ANTHROPIC : REVIEW_OPENAI;
    read_review(&config->review, review);

    const Json *elicit = json_get(json_get(block, "approvals"), "elicit");
    config->elicit = word_index(elicit, elicit_words, config->elicit);
    read_timeouts(&config->timeouts, json_get(block, "timeouts"));
    read_limits(&config->limits, json_get(block, "limits"));
    read_choice(&config->sync_all, json_get(json_get(block, "audit"), "sync"), "all");
    read_undo(&config->undo, json_get(block, "undo"));
    if (!config->service_account)
        config->service_account = json_cstring(json_get(block, "serviceUser"));
}

static void add_host_cap(Strings *caps, const Json *hosts) {
    SCOPED(Buf) cap = {0};
    JSON_EACH (host, hosts) {
        AUTO_FREE char *text = json_cstring(host);
        buf_printf(&cap, "%s ", text);
    }
    strings_add(caps, buf_text(&cap));
}

/* A default above a ceiling is lowered to it. */
static void guardrails_lower_defaults(Config *config, const Json *guardrails) {
    Elicit max =
        word_index(json_get(json_get(guardrails, "approvals"), "elicit"), elicit_words, ELICIT_ALL);
    config->elicit = MIN(config->elicit, max);
    const Unmatched least = word_index(json_get(json_get(guardrails, "permissions"), "unmatched"),
                                       unmatched_words, UNMATCHED_CONTAIN);
    if (least > UNMATCHED_CONTAIN)
        config->unmatched = MAX(config->unmatched, least);
    if (json_is_false(json_get(json_get(guardrails, "commands"), "enabled")))
        config->commands_enabled = false;
    const bool offline = json_is_false(json_get(json_get(guardrails, "sandbox"), "network"));
    const Json *network = json_get(json_get(guardrails, "sandbox"), "network");
    if (json_is(network, JSON_ARRAY))
        add_host_cap(&config->host_caps, network);
    config->forbids_outside |= offline || config->host_caps.count ||
                               json_is_true(json_get(json_get(guardrails, "sandbox"), "required"));
    config->needs_service |= json_is_true(json_get(json_get(guardrails, "service"), "required"));
    config->commands_sandbox.offline |= offline;
    VEC_EACH (server, &config->servers)
        server->sandbox.offline |= offline;
}

static bool read_plan(Config *config, const Json *plan, Error *error) {
    const Json *blocks = json_get(plan, "blocks");
    bool accept_risk = false;
    config->unmatched = UNMATCHED_UNSET;
    if (!json_is(blocks, JSON_ARRAY))
        return error_set(error, "not a shared config");
    JSON_EACH (block, blocks)
        read_block(config, block, &accept_risk);
    if (config->mode == MODE_FULL && !accept_risk)
        return error_set(error, "this workspace inherits mode \"full\" but has \"acceptRisk\": "
                                "false; give it another \"mode\"");
    read_servers(config, blocks);
    JSON_EACH (guardrails, json_get(plan, "guardrails")) {
        guardrails_lower_defaults(config, guardrails);
        append_texts(&config->protect, json_get(json_get(guardrails, "permissions"), "protect"));
    }
    append_texts(&config->protect, json_get(plan, "protect"));
    append_texts(&config->guardrail_files, json_get(plan, "guardrailFiles"));
    return true;
}

Config *config_settings_read(Str plan, Error *error) {
    AUTO(ConfigSettings) *config = NEW(Config);
    *config = defaults;
    config->doc.copy = str_dup(plan);
    const Json *root =
        json_parse_deep(&config->doc, (Str){config->doc.copy, plan.len}, PLAN_DEPTH, error);
    return root && read_plan(config, root, error) ? steal(&config) : NULL;
}

void config_settings_free(Config *config) {
    if (!config)
        return;
    VEC_EACH (server, &config->servers)
        server_clear(server);
    vec_clear(&config->servers);
    buf_clear(&config->shared);
    strings_clear(&config->shared_listeners);
    strings_clear(&config->protect);
    strings_clear(&config->guardrail_files);
    strings_clear(&config->host_caps);
    sandbox_config_clear(&config->commands_sandbox);
    free(config->service_account);
    json_doc_clear(&config->doc);
    free(config);
}

static bool has_all(const Strings *whole, const Strings *part) {
    LIST_EACH (item, strings_list(part))
        if (!list_has(strings_list(whole), item))
            return false;
    return true;
}

static bool has_route(const SandboxConfig *sandbox, const Json *route) {
    VEC_EACH (other, &sandbox->credentials)
        if (json_equal(*other, route))
            return true;
    return false;
}

/* Entries are compared as they are written, so one that was only respelt counts as taken away. */
bool config_narrows_commands(const Config *before, const Config *after) {
    const SandboxConfig *was = &before->commands_sandbox, *is = &after->commands_sandbox;
    bool narrows = !after->commands_enabled || !has_all(&before->host_caps, &after->host_caps);
    VEC_EACH (route, &was->credentials)
        narrows |= !has_route(is, *route);
    if (narrows || !is->enabled || !was->enabled)
        return narrows || is->enabled;
    LIST_EACH (path, strings_list(&was->read))
        narrows |=
            !list_has(strings_list(&is->read), path) && !list_has(strings_list(&is->write), path);
    return narrows || !has_all(&is->write, &was->write) ||
           (!is->network && (was->network || !has_all(&is->hosts, &was->hosts))) ||
           !has_all(&before->protect, &after->protect) ||
           (before->allow_env_files && !after->allow_env_files);
}
