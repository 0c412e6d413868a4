#include "protocol/config/guardrails.h"

#include "protocol/config/allowed_servers.h"

typedef struct Comparison {
    const Source *guardrails, *config;
    Error *error;
} Comparison;

static const Json *setting(const Json *block, const char *section, const char *key) {
    return json_get(json_get(block, section), key);
}

static bool exceeds(const Comparison *with, const Json *value, const char *value_key,
                    const char *section, const char *key) {
    const Json *ceiling = setting(with->guardrails->root, section, key);
    return source_fail(with->config, value, with->error,
                       "\"%s\": %.*s is forbidden by the guardrail %s.%s at %s:%zu", value_key,
                       QUOTED(value), section, key, with->guardrails->path,
                       source_line(with->guardrails, ceiling));
}

static bool check_mode(const Comparison *with, const Json *block) {
    const Json *mode = setting(block, "permissions", "mode");
    const Json *modes = setting(with->guardrails->root, "permissions", "modes");
    JSON_EACH (allowed, modes)
        if (json_equal(allowed, mode))
            return true;
    return !mode || !modes || exceeds(with, mode, "mode", "permissions", "modes");
}

static bool check_settings(const Comparison *with, const Json *block) {
    const Json *ceilings = with->guardrails->root;
    const Json *unmatched = setting(block, "permissions", "unmatched");
    const Json *elicit = setting(block, "approvals", "elicit");
    const Json *enabled = setting(block, "commands", "enabled");
    if (word_index(unmatched, unmatched_words, UNMATCHED_DENY) <
        word_index(setting(ceilings, "permissions", "unmatched"), unmatched_words,
                   UNMATCHED_CONTAIN))
        return exceeds(with, unmatched, "unmatched", "permissions", "unmatched");
    if (word_index(elicit, elicit_words, ELICIT_NONE) >
        word_index(setting(ceilings, "approvals", "elicit"), elicit_words, ELICIT_ALL))
        return exceeds(with, elicit, "elicit", "approvals", "elicit");
    if (json_is_true(enabled) && json_is_false(setting(ceilings, "commands", "enabled")))
        return exceeds(with, enabled, "enabled", "commands", "enabled");
    return true;
}

static bool check_sandbox(const Comparison *with, const Json *owner) {
    const Json *ceilings = with->guardrails->root;
    const Json *sandbox = json_get(owner, "sandbox"), *network = json_get(sandbox, "network");
    if (json_is_false(sandbox) && json_is_true(setting(ceilings, "sandbox", "required")))
        return exceeds(with, sandbox, "sandbox", "sandbox", "required");
    const Json *most = setting(ceilings, "sandbox", "network");
    if (!most || json_is_true(most))
        return true;
    /* Without a sandbox, nothing keeps a program off the network. */
    if (json_is_false(sandbox))
        return exceeds(with, sandbox, "sandbox", "sandbox", "network");
    /* Each connection is held against a list, whatever names its host. */
    if (most->type == JSON_ARRAY)
        return !json_is_true(network) || exceeds(with, network, "network", "sandbox", "network");
    if (json_first(json_get(sandbox, "credentials"), JSON_ARRAY))
        return source_fail(with->config, json_get(sandbox, "credentials"), with->error,
                           "\"credentials\" is forbidden by the guardrail sandbox.network in %s",
                           with->guardrails->path);
    return !(json_is_true(network) || json_first(network, JSON_ARRAY)) ||
           exceeds(with, network, "network", "sandbox", "network");
}

static bool check_listed(const Comparison *with, const Json *name, const Json *server) {
    const Json *allowed = setting(with->guardrails->root, "servers", "allowed");
    const char *why = allowed ? allowed_servers_object(allowed, server) : NULL;
    return !why || source_fail(with->config, name, with->error,
                               "the server %.*s is forbidden by the guardrail servers.allowed at "
                               "%s:%zu: %s",
                               QUOTED(name), with->guardrails->path,
                               source_line(with->guardrails, allowed), why);
}

bool guardrails_check(const Source *guardrails, const Source *config, const Json *block,
                      Error *error) {
    const Comparison with = {guardrails, config, error};
    LIST_EACH (section, server_sections)
        JSON_EACH_MEMBER (name, server, json_get(block, section))
            if (entry_is_enabled(server) &&
                !(check_sandbox(&with, server) && check_listed(&with, name, server)))
                return false;
    JSON_EACH_MEMBER (name, agent, json_get(block, "agents"))
        if (!check_sandbox(&with, agent))
            return false;
    return check_mode(&with, block) && check_settings(&with, block) &&
           check_sandbox(&with, json_get(block, "commands"));
}
