/* Telling who a request is from, and telling a stranger how to get in (RFC 6750 and 9728). */
#include "broker/daemon/frontend/http/http.h"
#include "broker/daemon/frontend/http/jwt.h"
#include "protocol/base/log.h"

#define JWKS_FRESH_MS ((uint64_t)10 * 60 * 1000)
/* Whoever has stolen a key, and can cut Postern off from the issuer, must not outlast its end. */
#define JWKS_MAX_AGE_MS ((uint64_t)24 * 60 * 60 * 1000)
/* Anyone can show a token with an unknown key, and the issuer must not suffer for it. */
#define JWKS_ASKS_PER_MINUTE 6
#define MAX_KNOWN_TOKENS 4096
#define FAILURES_PER_MINUTE 120 /* from one address */
#define RECORDS_PER_MINUTE 120

static char *base_url(const HttpExchange *exchange) {
    const Listen *listen = &exchange->endpoint->listen;
    if (!listen->url)
        return xprintf("%s://%s", listen->tls ? "https" : "http", exchange->headers.host);
    Str authority = url_authority(listen->url);
    return str_dup((Str){listen->url, (size_t)(authority.data + authority.len - listen->url)});
}

/* RFC 9728 puts the public path last, so that one host can have several resources. */
static char *metadata_path(const Listen *listen) {
    Str authority = listen->url ? url_authority(listen->url) : (Str){0};
    const char *path = listen->url ? authority.data + authority.len : LISTEN_PATH;
    return xprintf(METADATA_PATH "%.*s", streq(path, "/") ? 0 : (int)strcspn(path, "?"), path);
}

bool auth_is_metadata_path(const Listen *listen, const char *path) {
    AUTO_FREE char *own = metadata_path(listen);
    return list_has(LIST(own, METADATA_PATH, METADATA_PATH LISTEN_PATH), path);
}

void auth_answer_metadata(HttpExchange *exchange) {
    const Listen *listen = &exchange->endpoint->listen;
    AUTO_FREE char *base = base_url(exchange);
    AUTO_FREE char *reached = xprintf("%s" LISTEN_PATH, base);
    const char *named = url_authority(listen->audience).len ? listen->audience : reached;
    SCOPED(Buf) out = {0};
    buf_putc(&out, '{');
    json_add_text(&out, "resource", listen->url ? listen->url : named);
    json_add_list(&out, "authorization_servers", LIST(listen->issuer));
    json_add_list(&out, "bearer_methods_supported", LIST("header"));
    if (listen->request_scopes.count)
        json_add_list(&out, "scopes_supported", strings_list(&listen->request_scopes));
    buf_putc(&out, '}');
    exchange_answer(exchange, HTTP_OK, buf_str(&out));
}

/* `code` is NULL if the caller showed nothing. */
static bool challenge(HttpExchange *exchange, int status, const char *code, const char *why) {
    const Listen *listen = &exchange->endpoint->listen;
    SCOPED(Buf) header = {0};
    buf_puts(&header, "Bearer realm=\"postern\"");
    if (code)
        buf_printf(&header, ", error=\"%s\", error_description=\"%s\"", code, why);
    if (listen->auth & AUTH_JWT) {
        AUTO_FREE char *base = base_url(exchange);
        AUTO_FREE char *path = metadata_path(listen);
        buf_printf(&header, ", resource_metadata=\"%s%s\"", base, path);
    }
    for (size_t i = 0; i < listen->request_scopes.count; i++)
        buf_printf(&header, "%s%s%s", i ? " " : ", scope=\"", listen->request_scopes.data[i],
                   i + 1 == listen->request_scopes.count ? "\"" : "");
    if (listen->auth != AUTH_CERTIFICATE)
        exchange_add_header(exchange, "WWW-Authenticate", buf_text(&header));
    return exchange_refuse(exchange, status, RPC_REFUSED, "%s", why);
}

static void record(const char *event, const char *run, const HttpExchange *exchange,
                   const char *key, const char *text) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "listener", exchange->endpoint->listen.address);
    json_add_text(&fields, "address", connection_peer(exchange->connection));
    json_add_text(&fields, key, text);
    buf_putc(&fields, '}');
    const Run *open = run ? run_find(run) : NULL;
    broker_record(event, open ? run_origin(open) : (RecordOrigin){.run = run}, NULL, &fields);
}

void auth_record_run(const HttpExchange *exchange, const char *run) {
    record("caller", run, exchange, "credential", exchange->identity->credential);
}

static bool refuse(HttpExchange *exchange, int status, const char *code, const char *why) {
    if (!guard_rate(exchange, connection_peer(exchange->connection), FAILURES_PER_MINUTE))
        return false;
    if (!store_full(broker.store) &&
        allowance_spend(&exchange->endpoint->records, RECORDS_PER_MINUTE) == 0)
        record("caller.refused", "", exchange, "problem", why);
    return challenge(exchange, status, code, why);
}

static bool refuse_token(HttpExchange *exchange, const char *why) {
    return refuse(exchange, HTTP_UNAUTHORIZED, "invalid_token", why);
}

static bool accept_as(HttpExchange *exchange, CallerIdentity *identity) {
    if (identity_expired(identity))
        return refuse_token(exchange, "the credential has expired");
    exchange->identity = identity_ref(identity);
    return true;
}

static bool wait_for_keys(HttpExchange *exchange) {
    exchange_wait(exchange);
    return false;
}

static void ask_for_jwks(Endpoint *endpoint) {
    Issuer *issuer = &endpoint->issuer;
    if (issuer->asking || allowance_spend(&issuer->asks, JWKS_ASKS_PER_MINUTE) > 0)
        return;
    issuer->asking = true;
    link_send(broker.supervisor, jwks_ask, .listener = endpoint->id);
}

/* While the issuer cannot be reached, its last keys hold, up to JWKS_MAX_AGE_MS. */
void auth_take_jwks(Endpoint *endpoint, const Message_jwks *message) {
    Issuer *issuer = &endpoint->issuer;
    Error error;
    Jwks *jwks = message->problem[0] ? NULL : jwks_new(message->json, &error);
    issuer->asking = false;
    broker_wake();
    if (!jwks || jwks_count(jwks) == 0)
        log_line("the JWKS for %s cannot be used: %s", endpoint->listen.address,
                 jwks                  ? "it has no RSA (2048 bits or more), EC or Ed25519 key"
                 : message->problem[0] ? message->problem
                                       : error.text);
    if (!jwks)
        return;
    auth_clear(issuer);
    issuer->jwks = jwks;
    issuer->got_ms = clock_ms();
}

void auth_clear(Issuer *issuer) {
    jwks_free(steal(&issuer->jwks));
    identities_clear(&issuer->known_tokens);
}

static bool check_jwt(HttpExchange *exchange, const char *token, const Digest *hash) {
    Endpoint *endpoint = exchange->endpoint;
    Issuer *issuer = &endpoint->issuer;
    JwtFault fault;
    Error error;
    if (issuer->jwks && clock_ms() - issuer->got_ms > JWKS_MAX_AGE_MS)
        auth_clear(issuer);
    if (issuer->jwks && clock_ms() - issuer->got_ms > JWKS_FRESH_MS)
        ask_for_jwks(endpoint);
    CallerIdentity *identity = map_get(&issuer->known_tokens, str(hash->hex));
    if (identity)
        return accept_as(exchange, identity);
    if (exchange->waiting && issuer->asking)
        return false;
    if ((identity = jwt_check(token, &endpoint->listen, issuer->jwks, &fault, &error))) {
        if (issuer->known_tokens.count == MAX_KNOWN_TOKENS)
            identities_clear(&issuer->known_tokens);
        map_put(&issuer->known_tokens, str(hash->hex), identity);
        return accept_as(exchange, identity);
    }
    if (fault == JWT_LACKS_SCOPE)
        return refuse(exchange, HTTP_FORBIDDEN, "insufficient_scope", error.text);
    if (fault == JWT_UNKNOWN_KEY && !exchange->waiting) {
        ask_for_jwks(endpoint);
        if (issuer->asking)
            return wait_for_keys(exchange);
    }
    if (fault == JWT_UNKNOWN_KEY && !issuer->jwks)
        return exchange_refuse(exchange, HTTP_SERVUNAVAIL, RPC_REFUSED,
                               "the issuer's keys are not to be had; Postern's log says why");
    return refuse_token(exchange, error.text);
}

static const char *bearer_token(const char *header) {
    static const char scheme[] = "Bearer ";
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    return header + strlen(scheme) + strspn(header + strlen(scheme), " ");
}

bool auth_identify(HttpExchange *exchange) {
    static CallerIdentity nobody = {.references = 1, .auth = AUTH_NONE, .credential = "none"};
    unsigned auth = exchange->endpoint->listen.auth;
    const char *token = bearer_token(exchange->headers.authorization);
    if (auth == AUTH_NONE)
        return accept_as(exchange, &nobody);
    if (!token || auth == AUTH_CERTIFICATE) {
        if ((auth & AUTH_CERTIFICATE) && exchange->connection->certified)
            return accept_as(exchange, exchange->connection->certified);
        return challenge(exchange, HTTP_UNAUTHORIZED, NULL,
                         auth == AUTH_CERTIFICATE
                             ? "a client certificate with one common name (CN) is needed"
                             : "the header Authorization: Bearer TOKEN is needed");
    }
    Digest hash = digest_of(str(token));
    if ((auth & AUTH_JWT) && !((auth & AUTH_TOKEN) && starts_with(token, API_KEY_PREFIX)))
        return check_jwt(exchange, token, &hash);
    if (!api_keys_loaded())
        return wait_for_keys(exchange);
    CallerIdentity *key = api_keys_find(&hash);
    return key ? accept_as(exchange, key)
               : refuse_token(exchange, "the key is unknown here, or was revoked");
}
