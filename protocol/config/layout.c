#include "protocol/config/layout.h"

#include "protocol/config/allowed_servers.h"
#include "protocol/config/egress.h"
#include "protocol/config/forward.h"
#include "protocol/config/listen.h"
#include "protocol/config/protect.h"
#include "protocol/config/remote.h"

#define MAX_RULES 10000
#define MAX_PROTECTED 1000

/* ---- What a table cannot say ---- */

/* VS Code's can deny, so they cannot be ignored. */
static bool refuse_editor_sandbox(const Checker *checker, const Json *value) {
    return checker_fail(checker, value,
                        "Postern does not read sandbox settings in this form; give each server "
                        "\"sandbox\": {\"read\": [...], \"write\": [...], \"network\": [...]}, "
                        "and list paths to deny in permissions.protect");
}

static bool check_network(const Checker *checker, const Json *value) {
    if (value->type == JSON_ARRAY)
        return egress_check_hosts(checker, value);
    if (value->type == JSON_OBJECT)
        return refuse_editor_sandbox(checker, value);
    return value->type == JSON_BOOL ||
           checker_fail(checker, value, "\"network\" must be true, false or a list of hosts");
}

/* Gemini CLI's is a switch or a program's name, and says nothing about servers. */
static bool check_top_sandbox(const Checker *checker, const Json *value) {
    return value->type != JSON_OBJECT || refuse_editor_sandbox(checker, value);
}

static bool check_environment(const Checker *checker, const Json *variables) {
    JSON_EACH_MEMBER (name, value, variables) {
        AUTO_FREE char *text = json_cstring(name);
        if (strchr(text, '='))
            return checker_fail(checker, name, "a variable's name cannot hold \"=\"");
    }
    return true;
}

static bool check_server(const Checker *checker, const Json *server) {
    const Json *command = json_get(server, "command"), *url = entry_url(server);
    if (command && url)
        return checker_fail(checker, url, "a server has \"command\" or \"url\", not both");
    return command || url || !entry_is_enabled(server) ||
           checker_fail(checker, server, "a server needs \"command\" or \"url\"");
}

static bool check_server_names(const Checker *checker, const Json *servers) {
    JSON_EACH_MEMBER (name, server, servers) {
        AUTO_FREE char *text = json_cstring(name);
        if (strlen(text) > MAX_NAME_BYTES || !is_visible(text))
            return checker_fail(checker, name,
                                "a server's name takes at most %d bytes, and no control or "
                                "invisible characters",
                                MAX_NAME_BYTES);
    }
    return true;
}

static bool check_block(const Checker *checker, const Json *block) {
    const Json *others = json_get(block, "mcpServers");
    JSON_EACH_MEMBER (name, server, json_get(block, "servers")) {
        AUTO_FREE char *text = json_cstring(name);
        if (json_get(others, text))
            return checker_fail(checker, name, "%.*s is also in \"mcpServers\"; keep one",
                                QUOTED(name));
    }
    return true;
}

static bool check_workspace_names(const Checker *checker, const Json *workspaces) {
    JSON_EACH_MEMBER (name, block, workspaces) {
        AUTO_FREE char *path = json_cstring(name);
        if ((path[0] != '/' && !path_is_in_home(path)) || strchr(path, '*') || strstr(path, "${"))
            return checker_fail(checker, name,
                                "a workspace is a folder that starts with / or ~/, with no "
                                "wildcards or variables; it covers the folders below it");
        JSON_EACH_MEMBER (key, value, json_get(block, "audit"))
            if (!json_string_is(key, "sync") && !key_is_note(key))
                return checker_fail(
                    checker, key, "all workspaces share one log, so %.*s belongs at the top level",
                    QUOTED(key));
    }
    return true;
}

static bool check_retention_days(const Checker *checker, const Json *value) {
    double days = json_double(value, -1);
    return (days >= 0 && days <= 36500) ||
           checker_fail(checker, value,
                        "retentionDays must be a number up to 36500; 0 is no limit");
}

static bool check_retention_bytes(const Checker *checker, const Json *value) {
    double bytes = json_double(value, -1);
    return bytes == 0 || (json_is_integer(value) && bytes >= MIB && bytes <= 1e15) ||
           checker_fail(
               checker, value,
               "retentionBytes must be a whole number from 1048576 to 1e15; 0 is no limit");
}

static bool check_undo_days(const Checker *checker, const Json *value) {
    double days = json_double(value, -1);
    return (days > 0 && days <= 36500) ||
           checker_fail(checker, value, "days must be a number above 0, and up to 36500");
}

static bool check_protected(const Checker *checker, const Json *value) {
    AUTO_FREE char *pattern = json_cstring(value);
    Error error;
    return protect_pattern_check(pattern, &error) || checker_fail(checker, value, "%s", error.text);
}

static bool check_any_rule(const Checker *checker, const Json *value, bool may_allow) {
    RuleError error = {0};
    AUTO(Rule) *rule = rule_new(value, "", &error);
    if (!rule)
        return checker_fail(checker, error.at ? error.at : value, "%s", error.error.text);
    return may_allow || rule->effect != EFFECT_ALLOW ||
           checker_fail(checker, value, "a guardrail can deny or ask, but never allow");
}

static bool check_rule(const Checker *checker, const Json *value) {
    return check_any_rule(checker, value, true);
}

static bool check_guardrail_rule(const Checker *checker, const Json *value) {
    return check_any_rule(checker, value, false);
}

static bool check_rule_ids(const Checker *checker, const Json *rules) {
    SCOPED(Map) seen = {0};
    SCOPED(Buf) scratch = {0};
    JSON_EACH (rule, rules) {
        const Json *id = json_get(rule, "id");
        if (id && map_put(&seen, json_string(id, &scratch), &seen))
            return checker_fail(checker, id, "an earlier rule has the id %.*s", QUOTED(id));
    }
    return true;
}

static bool check_version(const Checker *checker, const Json *value) {
    AUTO_FREE char *text = json_cstring(value);
    return is_visible(text) ||
           checker_fail(checker, value,
                        "\"policyVersion\" takes no control or invisible characters");
}

static bool check_host_cap(const Checker *checker, const Json *value) {
    JSON_EACH (entry, value)
        if (json_string_is(entry, HOSTS_REGISTRIES))
            return checker_fail(
                checker, entry,
                "users choose their own registries, so a guardrail names the hosts");
    return value->type == JSON_BOOL ||
           (value->type == JSON_ARRAY
                ? egress_check_hosts(checker, value)
                : checker_fail(checker, value,
                               "\"network\" must be true, false or a list of hosts"));
}

static bool check_required_collectors(const Checker *checker, const Json *collectors) {
    JSON_EACH_MEMBER (name, entry, collectors) {
        AUTO_FREE char *url = json_cstring(json_get(entry, "url"));
        if (strchr(url, '$'))
            return checker_fail(
                checker, json_get(entry, "url"),
                "users set their own variables, so a guardrail's \"url\" takes none");
    }
    return collectors_check_names(checker, collectors);
}

/* These say where a user's keys and records go, and who may call or approve. */
static bool check_project_file(const Checker *checker, const Json *block) {
    const Json *theirs = json_get(json_get(block, "permissions"), "roles");
    LIST_EACH (key, LIST("audit", "review", "approvals", "agents"))
        theirs = theirs ?: json_get(block, key);
    if (theirs)
        return checker_fail(
            checker, theirs,
            "a project cannot set \"audit\", \"review\", \"approvals\", \"agents\" or "
            "\"roles\"; they belong in the user's own config");
    return check_block(checker, block);
}

static bool check_roles(const Checker *checker, const Json *roles) {
    SCOPED(Buf) scratch = {0};
    JSON_EACH_MEMBER (name, value, roles) {
        CallerRole role = {0};
        RuleError error = {0};
        if (!role_init(&role, json_string(name, &scratch), value, &error))
            return checker_fail(checker, error.at ? error.at : value, "%s", error.error.text);
        role_clear(&role);
    }
    return true;
}

static bool check_modes(const Checker *checker, const Json *modes) {
    JSON_EACH (mode, modes)
        if (json_string_is(mode, "default"))
            return true;
    return checker_fail(checker, modes, "\"modes\" must include \"default\"");
}

static bool check_account(const Checker *checker, const Json *value) {
    double id = json_double(value, 0);
    return json_is(value, JSON_STRING) || (id >= 1 && id < UINT32_MAX && id == (uint32_t)id) ||
           checker_fail(checker, value, "expected the name of an account or group, or its number");
}

/* ---- The tables ---- */

// clang-format off
#define EACH(...) (&(const Key){NULL, __VA_ARGS__})
#define TABLE(...) ((const Key[]){__VA_ARGS__, {0}})
#define WORDS(...) SHAPE_WORD, .words = (const char *const[]){__VA_ARGS__, NULL}
#define TEXTS(key, flags) {key, SHAPE_LIST, flags, EACH(SHAPE_TEXT, KEY_FILLED)}
#define SECONDS(key, from) {key, SHAPE_SECONDS, .min = (from), .max = MAX_SECONDS}
#define WHOLE(key, from, to) {key, SHAPE_COUNT, .min = (from), .max = (to)}
#define ENVIRONMENT {"env", SHAPE_MAP, KEY_PRIVATE | KEY_OR_NULL, EACH(SHAPE_SCALAR, KEY_OR_NULL), \
                     .check = check_environment}
#define SERVERS(key) {key, SHAPE_MAP, KEY_OR_NULL, &server_entry, .max = MAX_SERVERS, \
                      .check = check_server_names}
#define PROTECT {"protect", SHAPE_LIST, 0, EACH(SHAPE_TEXT, KEY_FILLED, .check = check_protected), \
                 .max = MAX_PROTECTED}
#define RULES(how) {"rules", SHAPE_LIST, KEY_APART, EACH(SHAPE_ANY, .check = (how)), .max = MAX_RULES, \
                    .check = check_rule_ids}
#define VERSION {"policyVersion", SHAPE_TEXT, KEY_FILLED, .max = 64, .check = check_version}
#define MAX_SANDBOX_BYTES 1e15
#define MARKS(key) {key, SHAPE_IGNORED, KEY_MARKS}

static const Key sandbox_keys[] = {
    TEXTS("read", 0),
    TEXTS("write", 0),
    {"network", SHAPE_ANY, .check = check_network},
    {"credentials", SHAPE_LIST, KEY_PRIVATE, &credential_entry, .max = MAX_ROUTES},
    WHOLE("memory", 16 * MIB, MAX_SANDBOX_BYTES),
    WHOLE("tmpBytes", 64 * KIB, MAX_SANDBOX_BYTES),
    WHOLE("homeBytes", MIB, MAX_SANDBOX_BYTES),
    {"filesystem", SHAPE_ANY, .check = refuse_editor_sandbox},
    {0},
};

static const Key server_timeout_keys[] = {
    SECONDS("connect", 0.001), SECONDS("start", 0.001),
    SECONDS("idle", 0), SECONDS("call", 0), SECONDS("run", 0),
    {0},
};

static const Key server_keys[] = {
    {"command", SHAPE_TEXT, KEY_PRIVATE | KEY_FILLED},
    {"args", SHAPE_LIST, KEY_PRIVATE | KEY_OR_NULL, EACH(SHAPE_SCALAR)},
    ENVIRONMENT,
    {"envFile", SHAPE_TEXT, KEY_PRIVATE | KEY_FILLED},
    {"cwd", SHAPE_TEXT, KEY_PRIVATE | KEY_OR_NULL},
    {"url", SHAPE_TEXT, KEY_BLANKED | KEY_FILLED},
    {"httpUrl", SHAPE_TEXT, KEY_BLANKED | KEY_FILLED},
    {"serverUrl", SHAPE_TEXT, KEY_BLANKED | KEY_FILLED},
    {"headers", SHAPE_MAP, KEY_PRIVATE | KEY_OR_NULL, EACH(SHAPE_SCALAR)},
    {"type", SHAPE_ANY, KEY_PRIVATE}, {"transport", SHAPE_ANY, KEY_PRIVATE},
    {"transportType", SHAPE_ANY, KEY_PRIVATE},
    {"proxy", SHAPE_ANY, KEY_PRIVATE, .check = remote_check_proxy},
    {"tls", SHAPE_OBJECT, KEY_PRIVATE, remote_tls_keys},
    {"oauth", SHAPE_OBJECT, KEY_PRIVATE | KEY_OR_FALSE | KEY_OR_NULL | KEY_OPEN, remote_oauth_keys},
    {"disabled", SHAPE_BOOL},
    {"enabled", SHAPE_BOOL},
    {"exposure", SHAPE_WORD, .words = exposure_words},
    {"toolExposure", SHAPE_MAP, 0, EACH(SHAPE_WORD, .words = exposure_words)},
    TEXTS("includeTools", 0), TEXTS("tools", 0), TEXTS("excludeTools", 0), TEXTS("disabledTools", 0),
    {"connectionScope", WORDS("workspace", "global")},
    {"prefix", SHAPE_TEXT, .max = MAX_NAME_BYTES},
    TEXTS("readOnly", 0), TEXTS("deletes", 0), TEXTS("pathArgs", 0),
    {"pinning", WORDS("hold", "warn")},
    {"sampling", SHAPE_BOOL}, {"roots", WORDS("sandbox", "agent")},
    {"protocolVersion", WORDS("2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")},
    {"sandbox", SHAPE_OBJECT, KEY_OR_FALSE, sandbox_keys},
    {"timeouts", SHAPE_OBJECT, 0, server_timeout_keys},
    {"toolTimeouts", SHAPE_MAP, 0, EACH(SHAPE_OBJECT, 0, TABLE(SECONDS("idle", 0), SECONDS("call", 0)))},
    {0},
};

/* None of these narrows access, so ignoring them loosens nothing. */
static const Key foreign_server_keys[] = {
    {"name"}, {"title"}, {"icon"}, {"version"}, {"id"},
    {"dev"}, {"gallery"}, {"source"}, {"autoApprove"}, {"alwaysAllow"}, {"alwaysLoad"}, {"trust"},
    {"timeout"}, {"watchPaths"}, {"auth"}, {"authProviderType"}, {"targetAudience"},
    {"targetServiceAccount"}, {"headersHelper"}, {"sandboxEnabled"},
    {0},
};

const Key server_entry = {"a server", SHAPE_OBJECT, 0, server_keys, foreign_server_keys,
                          .check = check_server};

static const Key permission_keys[] = {
    {"mode", SHAPE_WORD, .words = mode_words},
    {"acceptRisk", SHAPE_BOOL},
    {"unmatched", SHAPE_WORD, .words = unmatched_words},
    RULES(check_rule),
    PROTECT,
    {"allowEnvFiles", SHAPE_BOOL},
    {"roles", SHAPE_MAP, 0, EACH(SHAPE_ANY), .max = MAX_SERVERS, .check = check_roles},
    {0},
};

static const Key agent_entry = {"an agent's entry", SHAPE_OBJECT, 0, TABLE(
    {"sandbox", SHAPE_OBJECT, 0, sandbox_keys}, ENVIRONMENT)};

/* Gemini CLI's settings have "agents" too, with these two in it. */
static bool check_agents(const Checker *checker, const Json *agents) {
    JSON_EACH_MEMBER (name, entry, agents)
        if (word_index(name, LIST("overrides", "browser"), -1) < 0 &&
            !key_check(&agent_entry, entry, checker))
            return false;
    return true;
}

static const Key approval_keys[] = {{"elicit", SHAPE_WORD, .words = elicit_words}, {0}};

static const Key block_keys[] = {
    SERVERS("mcpServers"),
    SERVERS("servers"),
    {"permissions", SHAPE_OBJECT, 0, permission_keys},
    {"approvals", SHAPE_OBJECT, 0, approval_keys},
    {"commands", SHAPE_OBJECT, 0, TABLE(
        {"enabled", SHAPE_BOOL},
        {"sandbox", SHAPE_OBJECT, KEY_OR_FALSE, sandbox_keys},
        ENVIRONMENT)},
    {"agents", SHAPE_MAP, KEY_PRIVATE, EACH(SHAPE_ANY), .max = MAX_SERVERS, .check = check_agents},
    {"review", SHAPE_OBJECT, 0, TABLE(
        {"api", WORDS("openai", "anthropic")},
        {"baseUrl", SHAPE_TEXT, KEY_PRIVATE | KEY_FILLED},
        {"model", SHAPE_TEXT, KEY_PRIVATE | KEY_FILLED},
        {"apiKey", SHAPE_TEXT, KEY_PRIVATE},
        WHOLE("maxTokens", 16, 1000000),
        WHOLE("contextTokens", 512, 100000000),
        {"effort", SHAPE_WORD, .words = effort_words},
        {"structured", SHAPE_BOOL})},
    {"timeouts", SHAPE_OBJECT, 0, server_timeout_keys, TABLE(
        SECONDS("list", 0), SECONDS("review", 0.001), SECONDS("approval", 0.001),
        SECONDS("reclaim", 0.001), SECONDS("supervisor", 0.001), SECONDS("sandbox", 0.001))},
    {"limits", SHAPE_OBJECT, 0, TABLE(
        WHOLE("tools", 1, 1000000),
        WHOLE("messageBytes", KIB, 64 * MIB),
        WHOLE("toolOutputBytes", 128, 16 * MIB),
        WHOLE("jobs", 1, 512),
        WHOLE("connections", 1, 1024),
        WHOLE("receiptBytes", 0, 8 * MIB),
        WHOLE("retries", 0, 100))},
    {"audit", SHAPE_OBJECT, 0, TABLE(
        {"sync", WORDS("writes", "all")},
        {"signingKey", SHAPE_TEXT, KEY_PRIVATE | KEY_FILLED},
        {"forward", SHAPE_MAP, KEY_PRIVATE, &collector_layout, .max = MAX_COLLECTORS,
         .check = collectors_check_names},
        {"retentionDays", SHAPE_ANY, .check = check_retention_days},
        {"retentionBytes", SHAPE_ANY, .check = check_retention_bytes})},
    /* Gemini CLI's and Claude Code's ways to switch servers off. */
    {"mcp", SHAPE_OBJECT, 0, TABLE(TEXTS("allowed", 0), TEXTS("excluded", 0), {"serverCommand"})},
    TEXTS("allowMCPServers", 0), TEXTS("excludeMCPServers", 0), TEXTS("disabledMcpServers", 0),
    {0},
};

const Key block_layout = {NULL, SHAPE_OBJECT, 0, block_keys, .check = check_block};

const Key project_file_layout = {PROJECT_FILE, SHAPE_OBJECT, 0, block_keys, .check = check_project_file};

/* An entry of "projects" in ~/.claude.json. */
const Key project_layout = {NULL, SHAPE_OBJECT, KEY_OPEN,
                            TABLE(SERVERS("mcpServers"), TEXTS("disabledMcpServers", 0))};

#define ACCOUNT(key) {key, SHAPE_ANY, .check = check_account}
static const Key top_keys[] = {
    {"service", SHAPE_OBJECT, KEY_PRIVATE, TABLE(
        ACCOUNT("users"), ACCOUNT("approvers"), ACCOUNT("auditors"),
        {"accounts", SHAPE_OBJECT, 0, TABLE(ACCOUNT("broker"), ACCOUNT("connector"), ACCOUNT("auditd"))},
        {"limits", SHAPE_OBJECT, 0, TABLE(
            WHOLE("connections", 1, 4096), WHOLE("workspaces", 1, 4096), WHOLE("processes", 1, 65536))})},
    {"undo", SHAPE_OBJECT, 0, TABLE(
        WHOLE("bytes", 1, 1e15), {"days", SHAPE_ANY, .check = check_undo_days})},
    {"serviceUser", SHAPE_TEXT, KEY_FILLED, .max = MAX_NAME_BYTES},
    {"workspaces", SHAPE_MAP, KEY_APART, &block_layout, .max = MAX_SERVERS,
     .check = check_workspace_names},
    {"listen", SHAPE_LIST, KEY_PRIVATE, &listen_layout, .max = MAX_LISTENERS},
    VERSION,
    {"inputs"}, {"name"}, {"version"},
    /* Claude Code */
    {"projects", SHAPE_MAP, KEY_APART | KEY_MARKS, &project_layout},
    MARKS("numStartups"), MARKS("userID"), MARKS("firstStartTime"), MARKS("installMethod"),
    MARKS("hasCompletedOnboarding"), MARKS("oauthAccount"), MARKS("autoUpdates"),
    /* Claude Desktop */
    MARKS("globalShortcut"), MARKS("preferences"), MARKS("isUsingBuiltInNodeForMcp"),
    /* Gemini CLI */
    MARKS("general"), MARKS("ui"), MARKS("ide"), MARKS("security"), MARKS("privacy"), MARKS("model"),
    MARKS("context"), MARKS("hooks"), MARKS("telemetry"), MARKS("advanced"), MARKS("output"),
    MARKS("experimental"), MARKS("extensions"), MARKS("skills"),
    {"tools", SHAPE_OBJECT, KEY_OPEN | KEY_MARKS, TABLE(TEXTS("exclude", 0))},
    /* Its older, flat settings */
    MARKS("theme"), MARKS("selectedAuthType"), MARKS("contextFileName"), MARKS("autoAccept"),
    MARKS("usageStatisticsEnabled"), MARKS("coreTools"), MARKS("allowedTools"), MARKS("vimMode"),
    MARKS("fileFiltering"), MARKS("checkpointing"), MARKS("preferredEditor"), MARKS("ideMode"),
    MARKS("hideTips"), MARKS("hideBanner"), MARKS("includeDirectories"), MARKS("maxSessionTurns"),
    TEXTS("excludeTools", 0),
    {"sandbox", SHAPE_ANY, KEY_APART, .check = check_top_sandbox},
    {0},
};

const Key config_layout = {"the config", SHAPE_OBJECT, 0, block_keys, top_keys, .check = check_block};

const Key guardrails_layout = {"the guardrails", SHAPE_OBJECT, 0, TABLE(
    {"permissions", SHAPE_OBJECT, 0, TABLE(
        {"modes", SHAPE_LIST, 0, EACH(SHAPE_WORD, .words = mode_words), .check = check_modes},
        {"unmatched", SHAPE_WORD, .words = unmatched_words},
        RULES(check_guardrail_rule),
        PROTECT)},
    {"approvals", SHAPE_OBJECT, 0, approval_keys},
    {"commands", SHAPE_OBJECT, 0, TABLE({"enabled", SHAPE_BOOL})},
    {"sandbox", SHAPE_OBJECT, 0, TABLE({"required", SHAPE_BOOL},
                                       {"network", SHAPE_ANY, .check = check_host_cap})},
    {"service", SHAPE_OBJECT, 0, TABLE({"required", SHAPE_BOOL})},
    {"servers", SHAPE_OBJECT, KEY_APART, TABLE(
        {"allowed", SHAPE_LIST, 0, &allowed_server_entry, .max = MAX_SERVERS})},
    {"audit", SHAPE_OBJECT, KEY_APART, TABLE(
        {"forward", SHAPE_MAP, 0, &collector_layout, .max = MAX_COLLECTORS,
         .check = check_required_collectors})},
    VERSION)};

const Key plan_layout = {"the plan", SHAPE_OBJECT, 0, TABLE(
    {"blocks", SHAPE_LIST, 0, &config_layout},
    {"guardrails", SHAPE_ANY}, {"guardrailFiles", SHAPE_ANY}, {"rules", SHAPE_ANY},
    {"protect", SHAPE_ANY})};
// clang-format on
