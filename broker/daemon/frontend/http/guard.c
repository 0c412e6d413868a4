/* What a request must pass before its body is looked at. */
#include "broker/daemon/frontend/http/http.h"

#include <event2/keyvalq_struct.h>
#include <fnmatch.h>
#include <math.h>

#define MINUTE_MS 60000.0
#define MAX_ALLOWANCES 16384

static const struct {
    const char *name;
    size_t offset;
} known_headers[] = {
    {"Host", offsetof(Headers, host)},
    {"Origin", offsetof(Headers, origin)},
    {"Authorization", offsetof(Headers, authorization)},
    {"Content-Type", offsetof(Headers, content_type)},
    {"Content-Length", offsetof(Headers, content_length)},
    {"Transfer-Encoding", offsetof(Headers, encoding)},
    {"Mcp-Session-Id", offsetof(Headers, session)},
    {"MCP-Protocol-Version", offsetof(Headers, version)},
    {"Mcp-Method", offsetof(Headers, method)},
    {"Mcp-Name", offsetof(Headers, name)},
};

/* A proxy in front could read such a request otherwise than we do, and what follows it too. */
static bool refuse_unclear(HttpExchange *exchange, const char *name) {
    exchange_add_header(exchange, "Connection", "close");
    return exchange_refuse(exchange, HTTP_BADREQUEST,
                           strncasecmp(name, "Mcp-", 4) ? RPC_INVALID_REQUEST : RPC_HEADER_MISMATCH,
                           "the header %s is repeated, or out of place", name);
}

bool guard_headers(HttpExchange *exchange) {
    Headers *headers = &exchange->headers;
    const struct evkeyval *header;
    bool has_accept = false;
    TAILQ_FOREACH (header, evhttp_request_get_input_headers(exchange->request), next) {
        if (!is_http_token(str(header->key))) {
            exchange_add_header(exchange, "Connection", "close");
            return exchange_refuse(exchange, HTTP_BADREQUEST, RPC_INVALID_REQUEST,
                                   "a header's name is not valid");
        }
        if (strcasecmp(header->key, "Accept") == 0) {
            has_accept = true;
            exchange->may_stream |=
                strcasestr(header->value, "text/event-stream") || strstr(header->value, "/*");
        }
        for (size_t i = 0; i < COUNT(known_headers); i++) {
            const char **slot = (const char **)((char *)headers + known_headers[i].offset);
            if (strcasecmp(header->key, known_headers[i].name) != 0)
                continue;
            if (*slot)
                return refuse_unclear(exchange, known_headers[i].name);
            *slot = header->value + strspn(header->value, " \t");
        }
    }
    exchange->may_stream |= !has_accept;
    if (headers->encoding &&
        (headers->content_length || strcasecmp(headers->encoding, "chunked") != 0))
        return refuse_unclear(exchange, "Transfer-Encoding");
    /* With some methods, evhttp takes a body for the next request. */
    if (evhttp_request_get_command(exchange->request) != EVHTTP_REQ_POST &&
        (headers->encoding || (headers->content_length && !streq(headers->content_length, "0"))))
        exchange_add_header(exchange, "Connection", "close");
    return true;
}

/* A page can make a name of its own lead here, but never an address. */
static bool is_our_host(const Endpoint *endpoint, const char *host) {
    Host parsed;
    if (host_spells_loopback(host) ||
        (!endpoint->listen.loopback && host_parse(&parsed, str(host)) && parsed.literal))
        return true;
    LIST_EACH (ours, strings_list(&endpoint->hosts))
        if (fnmatch(ours, host, FNM_CASEFOLD) == 0) /* a certificate may have a wildcard */
            return true;
    return false;
}

/* These get no CORS headers, so a browser lets only the endpoint's own origin send a call. */
static bool is_near_origin(const HttpExchange *exchange) {
    Str authority = url_authority(exchange->headers.origin);
    AUTO_FREE char *host = authority_host(authority);
    if (!host || authority.data[authority.len])
        return false;
    return strcasecmp(authority.data, exchange->headers.host) == 0 ||
           (exchange->endpoint->listen.loopback && host_spells_loopback(host));
}

bool guard_origin(HttpExchange *exchange) {
    const Headers *headers = &exchange->headers;
    AUTO_FREE char *host = authority_host(str(headers->host));
    if (!host || !is_our_host(exchange->endpoint, host))
        return exchange_refuse(exchange, HTTP_FORBIDDEN, RPC_REFUSED,
                               "this Host is not allowed; a listener's \"hosts\" can name it");
    if (!headers->origin)
        return true;
    LIST_EACH (origin, strings_list(&exchange->endpoint->listen.origins)) {
        if (strcasecmp(origin, headers->origin) != 0)
            continue;
        exchange_add_header(exchange, "Access-Control-Allow-Origin", headers->origin);
        exchange_add_header(exchange, "Access-Control-Expose-Headers",
                            "Mcp-Session-Id, WWW-Authenticate, Retry-After");
        exchange_add_header(exchange, "Vary", "Origin");
        return true;
    }
    return is_near_origin(exchange) ||
           exchange_refuse(exchange, HTTP_FORBIDDEN, RPC_REFUSED,
                           "this Origin is not allowed; a listener's \"origins\" can name it");
}

unsigned allowance_spend(Allowance *allowance, size_t per_minute) {
    uint64_t now = clock_ms();
    double per_ms = (double)per_minute / MINUTE_MS;
    allowance->used = fmax(0, allowance->used - (double)(now - allowance->at_ms) * per_ms);
    allowance->at_ms = now;
    double over = allowance->used + 1 - (double)per_minute;
    if (over > 0)
        return (unsigned)ceil(over / per_ms / 1000);
    allowance->used++;
    return 0;
}

bool guard_rate(HttpExchange *exchange, const char *key, size_t per_minute) {
    Map *allowances = &exchange->endpoint->allowances;
    Allowance *allowance = map_get(allowances, str(key));
    if (!allowance) {
        if (allowances->count == MAX_ALLOWANCES)
            map_free_values(allowances);
        map_put(allowances, str(key), allowance = NEW(Allowance));
    }
    unsigned wait_s = allowance_spend(allowance, per_minute);
    if (wait_s == 0)
        return true;
    AUTO_FREE char *seconds = xprintf("%u", wait_s);
    exchange_add_header(exchange, "Retry-After", seconds);
    return exchange_refuse(exchange, HTTP_TOO_MANY, RPC_REFUSED,
                           "over the limit of %zu requests a minute; try again in %u s", per_minute,
                           wait_s);
}
