/* The keys of one entry of "listen". */
#include "protocol/config/listen.h"

#include "protocol/base/uri.h"

#include <ctype.h>

#define MAX_URL_BYTES 2048

/* ---- What the table cannot say ---- */

/* Such a text can stand between quotes in a header. */
static bool is_plain(const char *text) {
    for (; *text; text++)
        if (*text <= ' ' || *text > '~' || *text == '"' || *text == '\\')
            return false;
    return true;
}

static bool check_address(const Checker *checker, const Json *value) {
    AUTO_FREE char *text = json_cstring(value);
    return address_read(&(Address){0}, text) ||
           checker_fail(checker, value,
                        "an address is an IP address and a port, such as \"127.0.0.1:7878\" or "
                        "\"[::1]:7878\", not %.*s",
                        QUOTED(value));
}

static bool check_path(const Checker *checker, const Json *value) {
    AUTO_FREE char *path = json_cstring(value);
    return ((path[0] == '/' || path_is_in_home(path)) && !strstr(path, "${")) ||
           checker_fail(checker, value, "a path here starts with / or ~/, and has no variables");
}

static bool check_url(const Checker *checker, const Json *value) {
    AUTO_FREE char *url = json_cstring(value);
    AUTO_FREE char *host = authority_host(url_authority(url));
    return (host && is_plain(url) && !strchr(url, '#')) ||
           checker_fail(checker, value, "%.*s is no http or https URL", QUOTED(value));
}

static bool check_origin(const Checker *checker, const Json *value) {
    AUTO_FREE char *origin = json_cstring(value);
    const Uri uri = uri_split(str(origin));
    bool has_host = uri.scheme.data && uri.authority.data;
    return (has_host && is_plain(origin) && !strpbrk(uri.authority.data, "/*")) ||
           checker_fail(checker, value,
                        "an origin is a scheme and a host, such as \"https://app.example.com\", "
                        "with no path or wildcard");
}

static bool check_host(const Checker *checker, const Json *value) {
    AUTO_FREE char *text = json_cstring(value);
    AUTO_FREE char *host = authority_host(str(text));
    return host || checker_fail(checker, value,
                                "a host is a name such as \"mcp.example.com\", with no scheme or "
                                "wildcard");
}

static bool check_auth(const Checker *checker, const Json *value) {
    static const Key word = {"\"auth\"", SHAPE_WORD, .words = auth_words};
    if (value->type != JSON_ARRAY)
        return key_check(&word, value, checker);
    JSON_EACH (each, value)
        if (!key_check(&word, each, checker))
            return false;
    return (value->count > 0 && !(auth_read(value) & AUTH_NONE)) ||
           checker_fail(checker, value, "a list in \"auth\" cannot be empty, or hold \"none\"");
}

static bool check_tls(const Checker *checker, const Json *tls) {
    return checker_needs(checker, tls, "\"tls\"", LIST("cert", "key"));
}

static bool check_jwt(const Checker *checker, const Json *jwt) {
    return checker_needs(checker, jwt, "\"jwt\"", LIST("issuer", "audience", "jwks"));
}

static bool check_jwks(const Checker *checker, const Json *value) {
    AUTO_FREE char *url = json_cstring(value);
    AUTO_FREE char *host = authority_host(url_authority(url));
    if (!strstr(url, "://"))
        return check_path(checker, value);
    return check_url(checker, value) &&
           (starts_with(url, "https:") || host_spells_loopback(host) ||
            checker_fail(checker, value, "off loopback, the JWKS must come over https"));
}

static bool check_scope(const Checker *checker, const Json *value) {
    AUTO_FREE char *scope = json_cstring(value);
    return is_plain(scope) ||
           checker_fail(checker, value, "a scope is one word of ASCII, without quotes");
}

static bool check_listener(const Checker *checker, const Json *entry) {
    SCOPED(Listen) listen = {0};
    if (!checker_needs(checker, entry, "a listener", LIST("address", "workspace")))
        return false;
    listen_init(&listen, entry);
    if (!(listen.auth & AUTH_JWT) != !listen.issuer)
        return checker_fail(checker, entry,
                            "\"auth\": \"jwt\" and the object \"jwt\" need each other");
    if ((listen.auth & AUTH_CERTIFICATE) && !listen.client_ca)
        return checker_fail(checker, entry,
                            "\"auth\": \"certificate\" needs \"tls\" with \"clientCa\"");
    if (!listen.loopback && (listen.auth == AUTH_NONE || !listen.tls))
        return checker_fail(checker, json_get(entry, "address"),
                            "%s is not a loopback address, so listening there needs %s",
                            listen.address,
                            listen.auth != AUTH_NONE ? "TLS (\"tls\")"
                            : listen.tls             ? "authentication (\"auth\")"
                                         : "authentication (\"auth\") and TLS (\"tls\")");
    return true;
}

// clang-format off
#define TABLE(...) ((const Key[]){__VA_ARGS__, {0}})
#define TEXT(key, ...) {key, SHAPE_TEXT, KEY_FILLED, .max = MAX_URL_BYTES, __VA_ARGS__}
#define TEXTS(key, how) {key, SHAPE_LIST, 0, &(const Key)TEXT(NULL, .check = (how)), .max = 64}
#define PATH(key) {key, SHAPE_TEXT, KEY_FILLED | KEY_PRIVATE, .check = check_path}
#define SECONDS(key) {key, SHAPE_SECONDS, .min = 0.01, .max = MAX_SECONDS}
#define WHOLE(key, from, to) {key, SHAPE_COUNT, .min = (from), .max = (to)}

const Key listen_layout = {NULL, SHAPE_OBJECT, 0, TABLE(
    TEXT("address", .check = check_address),
    PATH("workspace"),
    TEXT("user"),
    {"auth", SHAPE_ANY, .check = check_auth},
    {"tls", SHAPE_OBJECT, 0, TABLE(PATH("cert"), PATH("key"), PATH("clientCa")), .check = check_tls},
    {"jwt", SHAPE_OBJECT, 0, TABLE(
        TEXT("issuer"), TEXT("audience"),
        {"jwks", SHAPE_TEXT, KEY_FILLED | KEY_PRIVATE, .check = check_jwks},
        TEXTS("scopes", check_scope), TEXTS("requestScopes", check_scope),
        TEXT("userClaim"), TEXT("rolesClaim"), TEXT("groupsClaim")), .check = check_jwt},
    TEXT("url", .check = check_url),
    TEXTS("hosts", check_host),
    TEXTS("origins", check_origin),
    {"limits", SHAPE_OBJECT, 0, TABLE(
        WHOLE("connections", 1, 1024),
        WHOLE("sessions", 1, 4096),
        WHOLE("requestsPerMinute", 1, 1000000000),
        WHOLE("headerBytes", KIB, MIB))},
    {"timeouts", SHAPE_OBJECT, 0, TABLE(SECONDS("request"), SECONDS("heartbeat"), SECONDS("idle"))}),
    .check = check_listener};
// clang-format on
