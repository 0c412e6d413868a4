#include "protocol/config/listen.h"

#include "protocol/base/uri.h"

#include <ctype.h>

#define DIGITS "0123456789"

const char *const auth_words[] = {"none", "token", "jwt", "certificate", NULL};

bool address_read_host(Address *address, const char *text) {
    Host host;
    *address = (Address){0};
    if (!host_parse(&host, str(streq(text, "localhost") ? "127.0.0.1" : text)) || !host.literal)
        return false;
    host_to_address(&host, address);
    return true;
}

char *authority_host(Str authority) {
    AUTO_FREE char *host = str_dup(authority);
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    char *end = host[0] == '[' ? host + 1 + strspn(host + 1, DIGITS "abcdef:.")
                               : host + strspn(host, DIGITS "abcdefghijklmnopqrstuvwxyz.-_");
    if (end == host || (host[0] == '[' && *end++ != ']') ||
        (*end && (*end != ':' || end[1 + strspn(end + 1, DIGITS)])))
        return NULL;
    *end = '\0';
    return steal(&host);
}

Str url_authority(const char *url) {
    if (!starts_with(url, "http://") && !starts_with(url, "https://"))
        return (Str){0};
    const Uri uri = uri_split(str(url));
    return uri.path.len || (!uri.query.data && !uri.fragment.data) ? uri.authority : (Str){0};
}

bool address_read(Address *address, const char *text) {
    AUTO_FREE char *host = authority_host(str(text));
    if (!host || !address_read_host(address, host) || strlen(text) < strlen(host) + 2)
        return false;
    unsigned long port = strtoul(text + strlen(host) + 1, NULL, 10);
    address->v4.sin_port = htons((uint16_t)port); /* IPv6 has it in the same place */
    return port <= UINT16_MAX;
}

unsigned auth_read(const Json *value) {
    unsigned auth = 0;
    if (!json_is(value, JSON_ARRAY))
        return value ? 1U << word_index(value, auth_words, 0) : AUTH_TOKEN;
    JSON_EACH (word, value)
        auth |= 1U << word_index(word, auth_words, 0);
    return auth;
}

static char *read_text(const Json *object, const char *key, const char *otherwise) {
    const Json *value = json_get(object, key);
    return value ? json_cstring(value) : xstrdup(otherwise);
}

void listen_init(Listen *listen, const Json *entry) {
    const Json *tls = json_get(entry, "tls"), *jwt = json_get(entry, "jwt");
    const Json *limits = json_get(entry, "limits"), *timeouts = json_get(entry, "timeouts");
    *listen = (Listen){
        .address = read_text(entry, "address", ""),
        .workspace = json_cstring(json_get(entry, "workspace")),
        .user = json_cstring(json_get(entry, "user")),
        .url = json_cstring(json_get(entry, "url")),
        .tls = tls != NULL,
        .auth = auth_read(json_get(entry, "auth")),
        .cert = json_cstring(json_get(tls, "cert")),
        .key = json_cstring(json_get(tls, "key")),
        .client_ca = json_cstring(json_get(tls, "clientCa")),
        .issuer = json_cstring(json_get(jwt, "issuer")),
        .audience = json_cstring(json_get(jwt, "audience")),
        .jwks = json_cstring(json_get(jwt, "jwks")),
        .user_claim = read_text(jwt, "userClaim", "sub"),
        .roles_claim = read_text(jwt, "rolesClaim", "roles"),
        .groups_claim = read_text(jwt, "groupsClaim", "groups"),
        .connections = (size_t)json_double(json_get(limits, "connections"), 256),
        .sessions = (size_t)json_double(json_get(limits, "sessions"), 256),
        .requests_per_minute = (size_t)json_double(json_get(limits, "requestsPerMinute"), 120000),
        .header_bytes = (size_t)json_double(json_get(limits, "headerBytes"), 32 * KIB),
        .request_ms = (uint64_t)(1000 * json_double(json_get(timeouts, "request"), 10)),
        .heartbeat_ms = (uint64_t)(1000 * json_double(json_get(timeouts, "heartbeat"), 10)),
        .idle_ms = (uint64_t)(1000 * json_double(json_get(timeouts, "idle"), 30 * 60)),
    };
    if (address_read(&listen->bind_to, listen->address)) {
        const Host host = host_of_address(&listen->bind_to.any);
        listen->loopback = host_is_loopback(&host);
    }
    append_texts(&listen->hosts, json_get(entry, "hosts"));
    append_texts(&listen->origins, json_get(entry, "origins"));
    append_texts(&listen->scopes, json_get(jwt, "scopes"));
    append_texts(&listen->request_scopes,
                 json_get(jwt, "requestScopes") ?: json_get(jwt, "scopes"));
}

void listen_clear(Listen *listen) {
    char *texts[] = {listen->address,     listen->workspace,  listen->user,
                     listen->url,         listen->cert,       listen->key,
                     listen->jwks,        listen->client_ca,  listen->issuer,
                     listen->audience,    listen->user_claim, listen->roles_claim,
                     listen->groups_claim};
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
    strings_clear(&listen->hosts);
    strings_clear(&listen->origins);
    strings_clear(&listen->scopes);
    strings_clear(&listen->request_scopes);
    *listen = (Listen){0};
}
