#include "supervisor/cli/run/sign_in.h"

#include "protocol/config/source.h"
#include "protocol/json/splice.h"
#include "supervisor/cli/agent_rules/agent_rules.h"
#include "supervisor/cli/run/profile.h"

static bool is_on(const char *value) {
    LIST_EACH (word, LIST("1", "true", "yes", "on"))
        if (value && strcasecmp(value, word) == 0)
            return true;
    return false;
}

/* The copy of a settings file has no "env". */
static bool is_on_in_settings(const Json *profile, const char *home, const char *variable) {
    JSON_EACH_MEMBER (key, how, json_get(profile, "settings")) {
        SCOPED(Source) source = {0};
        AUTO_FREE char *file = json_cstring(key);
        AUTO_FREE char *name = xprintf("~/%s", file);
        AUTO_FREE char *path = agent_path(home, name, NULL);
        if (!json_get(how, "omit") || !source_load(&source, path, true, IGNORE_ERROR))
            continue;
        const Json *value = json_get(json_get(source.root, "env"), variable);
        AUTO_FREE char *text = value ? json_cstring(value) ?: str_dup(json_raw(value)) : NULL;
        if (is_on(text))
            return true;
    }
    return false;
}

void sign_in_add_providers(Buf *out, const char *agent, const char *home) {
    const Json *profile = agent_profile(agent);
    SCOPED(Strings) chosen = {0};
    JSON_EACH (item, json_get(profile, "providers")) {
        AUTO_FREE char *variable = json_cstring(item);
        if (is_on(getenv(variable)) || is_on_in_settings(profile, home, variable))
            strings_add(&chosen, variable);
    }
    json_add_list(out, "providers", strings_list(&chosen));
}

/* With no other way named, Codex waits for a browser on a port of the sandbox's own network. */
static bool awaits_browser(List arguments) {
    bool login = false;
    for (size_t i = 0; arguments[i]; i++) {
        if (list_has(LIST("-c", "--config", "--enable", "--disable"), arguments[i]) &&
            arguments[i + 1])
            i++;
        else if (!login && streq(arguments[i], "login"))
            login = true;
        else if (login || arguments[i][0] != '-')
            return false;
    }
    return login;
}

bool sign_in_check(const char *agent, List words, const Json *providers, Error *error) {
    const size_t first = profile_first_argument(agent, words);
    JSON_EACH (item, providers) {
        AUTO_FREE char *variable = json_cstring(item);
        if (variable && !getenv(variable))
            return error_set(error,
                             "you set %s, but a cloud's variables and logins stay outside the "
                             "sandbox. In Postern's config, set it in agents.%s.env, and give the "
                             "key a route in agents.%s.sandbox.credentials. See \"Bedrock and "
                             "Vertex\" in guides/agents.md",
                             variable, agent, agent);
    }
    return !streq(agent, "codex") || !first || !awaits_browser(words + first) ||
           error_set(error,
                     "your browser cannot reach a login inside the sandbox. Use `postern run "
                     "-- codex login --device-auth`, or set OPENAI_API_KEY");
}
