#include "protocol/config/forward.h"

#include "protocol/config/remote.h"

#include <strings.h>

#define MAX_COLLECTOR_NAME 64

static bool has_scheme(const char *url, List schemes) {
    LIST_EACH (scheme, schemes)
        if (strncasecmp(url, scheme, strlen(scheme)) == 0)
            return true;
    return false;
}

/* Only then is it known where spans go. A variable is checked once it is filled in. */
static bool has_usual_path(const char *url) {
    AUTO_FREE char *bare = str_dup((Str){url, strcspn(url, "?")});
    const char *path = strchrnul(strstr(bare, "://") + strlen("://"), '/');
    const size_t length = strlen(path), ending = strlen(OTLP_LOGS_PATH);
    return length <= 1 || strstr(bare, "${") ||
           (length >= ending && streq(path + length - ending, OTLP_LOGS_PATH));
}

/* A setting that is passed over would leave its author trusting in it. */
bool collector_check_url(const Json *entry, const char *url, Error *error) {
    const bool otlp = has_http_scheme(url);
    if (!otlp && !has_scheme(url, LIST("tcp://", "tls://")))
        return error_set(error, "\"url\" must start with tcp:// or tls:// for syslog, or with "
                                "http:// or https:// for OTLP");
    List syslog_keys = LIST("framing", "settle"), otlp_keys = LIST("headers", "proxy", "traces");
    LIST_EACH (key, otlp ? syslog_keys : otlp_keys)
        if (json_get(entry, key))
            return error_set(error, "\"%s\" is only for %s", key, otlp ? "syslog" : "OTLP");
    if (json_is_true(json_get(entry, "traces")) && !has_usual_path(url))
        return error_set(
            error, "\"traces\" needs a \"url\" with no path, or one that ends in " OTLP_LOGS_PATH);
    return !json_get(entry, "tls") || has_scheme(url, LIST("tls://", "https://")) ||
           error_set(error, "\"tls\" needs a \"url\" that starts with tls:// or https://");
}

static bool check_collector(const Checker *checker, const Json *entry) {
    AUTO_FREE char *url = json_cstring(json_get(entry, "url"));
    Error error;
    if (!url)
        return checker_fail(checker, entry, "a collector needs \"url\"");
    return starts_with(url, "${") || collector_check_url(entry, url, &error) ||
           checker_fail(checker, entry, "%s", error.text);
}

bool collectors_check_names(const Checker *checker, const Json *collectors) {
    JSON_EACH_MEMBER (key, entry, collectors) {
        AUTO_FREE char *name = json_cstring(key);
        if (strlen(name) > MAX_COLLECTOR_NAME || !is_http_token(str(name)))
            return checker_fail(checker, key,
                                "a collector's name is one word of at most %d ASCII characters",
                                MAX_COLLECTOR_NAME);
    }
    return true;
}

static const Key collector_keys[] = {
    {"url", SHAPE_TEXT, KEY_FILLED},
    {"headers", SHAPE_MAP, 0, &(const Key){NULL, SHAPE_SCALAR}},
    {"proxy", SHAPE_ANY, .check = remote_check_proxy},
    {"tls", SHAPE_OBJECT, 0, remote_tls_keys},
    {"framing", SHAPE_WORD, .words = (const char *const[]){"octets", "newline", NULL}},
    {"messageBytes", SHAPE_COUNT, .min = MIN_FORWARD_BYTES, .max = MAX_FORWARD_BYTES},
    {"traces", SHAPE_BOOL},
    {"timeout", SHAPE_SECONDS, .min = 0.001, .max = 3600},
    {"settle", SHAPE_SECONDS, .min = 0.1, .max = 3600},
    {"heartbeat", SHAPE_SECONDS, .min = 0.1, .max = 86400},
    {0},
};

const Key collector_layout = {NULL, SHAPE_OBJECT, 0, collector_keys, .check = check_collector};
