/*
 * The token in the link buys a session, once. A browser sends a cookie to every port of its host,
 * so any local server may learn ours. Records and decisions therefore also need the key, which the
 * page keeps in its origin's storage and sends itself.
 */
#include "auditd/console/console.h"
#include "protocol/base/digest.h"

#include <openssl/crypto.h>
#include <stdio.h>

static struct {
    char token[SECRET_BYTES], cookie[SECRET_BYTES], key[SECRET_BYTES];
    char cookie_start[32], hosts[2][32];
} gate;

void gate_set_up(const char *token, unsigned port) {
    snprintf(gate.token, sizeof(gate.token), "%s", token);
    snprintf(gate.cookie_start, sizeof(gate.cookie_start), "postern-%u=", port);
    snprintf(gate.hosts[0], sizeof(gate.hosts[0]), "127.0.0.1:%u", port);
    snprintf(gate.hosts[1], sizeof(gate.hosts[1]), "localhost:%u", port);
}

bool secret_matches(const char *secret, Str given) {
    return secret[0] && given.len == strlen(secret) &&
           CRYPTO_memcmp(secret, given.data, given.len) == 0;
}

bool gate_check_source(Request *request) {
    const char *host = request_header(request, "Host");
    const char *origin = request_header(request, "Origin");
    const char *site = request_header(request, "Sec-Fetch-Site");
    bool reads = evhttp_request_get_command(request) == EVHTTP_REQ_GET;
    if (!list_has(LIST(gate.hosts[0], gate.hosts[1]), host))
        return reply_problem(request, HTTP_FORBIDDEN, "The console answers only to its own name.");

    AUTO_FREE char *own = xprintf("http://%s", host);
    /* Another site may link to the page, which does nothing by being opened. */
    bool foreign = site[0] && !list_has(LIST("same-origin", "none"), site) &&
                   !streq(request_header(request, "Sec-Fetch-Dest"), "document");
    if (foreign || ((origin[0] || !reads) && !streq(origin, own)))
        return reply_problem(request, HTTP_FORBIDDEN, "The console answers only its own page.");
    /* A browser that looks ahead must not spend the token. */
    return !request_header(request, "Sec-Purpose")[0] ||
           reply_problem(request, HTTP_SERVUNAVAIL, "The console is not for prefetching.");
}

/* Another port may have set a cookie of the same name, so each is tried. */
static bool has_cookie(Request *request) {
    for (const char *at = request_header(request, "Cookie");
         (at = strstr(at, gate.cookie_start));) {
        at += strlen(gate.cookie_start);
        if (secret_matches(gate.cookie, (Str){at, strcspn(at, ";")}))
            return true;
    }
    return false;
}

bool gate_check_pass(Request *request, PageAccess pass) {
    bool has_key = secret_matches(gate.key, str(request_header(request, "Postern-Key")));
    return (has_cookie(request) && (pass == PASS_COOKIE || has_key)) ||
           reply_problem(request, HTTP_UNAUTHORIZED,
                         "This browser is not signed in. A link works only once: "
                         "run `postern console` again for a new one.");
}

const char *gate_exchange(Request *request, const char *token) {
    if (!secret_matches(gate.token, str(token)))
        return NULL;
    explicit_bzero(gate.token, sizeof(gate.token));
    random_hex(gate.cookie, sizeof(gate.cookie));
    random_hex(gate.key, sizeof(gate.key));
    AUTO_FREE char *cookie =
        xprintf("%s%s; Path=/; HttpOnly; SameSite=Strict", gate.cookie_start, gate.cookie);
    reply_add_header(request, "Set-Cookie", cookie);
    return gate.key;
}
