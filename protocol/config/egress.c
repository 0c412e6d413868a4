#include "protocol/config/egress.h"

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

bool route_parse(Url *url, const char *text, Error *error) {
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
    return strchr(text, '$') || route_parse(&(Url){0}, text, &error) ||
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
