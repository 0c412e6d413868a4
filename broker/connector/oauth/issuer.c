/*
 * Whether to believe metadata that names another issuer than the server did. The danger is a
 * mix-up: a document that gives an honest issuer's name and login page, with a token endpoint of
 * its own, would be sent that issuer's code or the client's secret.
 */
#include "broker/connector/oauth/oauth.h"

static Str without_slash(const char *issuer) {
    Str text = str(issuer);
    text.len -= text.len && text.data[text.len - 1] == '/';
    return text;
}

bool issuer_is_same(const char *a, const char *b) {
    const Str first = without_slash(a), second = without_slash(b);
    return a && b && first.len == second.len && memcmp(a, b, first.len) == 0;
}

/* With an escape or a parameter in it, a path could lead out of /.well-known/. */
static bool is_hosts_own(const char *source) {
    AUTO_FREE char *path = url_path(source);
    return path && starts_with(path, "/.well-known/") && !strpbrk(path, "%;\\");
}

IssuerClaim issuer_judge(const char *listed, const Json *metadata, const char *source) {
    AUTO_FREE char *named = json_cstring(json_get(metadata, "issuer"));
    AUTO_FREE char *endpoint = json_cstring(json_get(metadata, "token_endpoint"));
    if (issuer_is_same(listed, named))
        return ISSUER_BELIEVED;
    if (!url_same_origin(listed, named))
        return ISSUER_FOREIGN;
    bool nested = url_covers(listed, named) || url_covers(named, listed);
    /* A host may pass on what a tenant wrote, so codes and secrets must also stay on it. */
    return nested && is_hosts_own(source) && url_same_origin(endpoint, named) ? ISSUER_BELIEVED
                                                                              : ISSUER_TO_CONFIRM;
}

bool issuer_confirms(const Json *own, const Json *metadata) {
    LIST_EACH (key, LIST("issuer", "authorization_endpoint", "token_endpoint")) {
        AUTO_FREE char *claimed = json_cstring(json_get(metadata, key));
        if (claimed && !json_string_is(json_get(own, key), claimed))
            return false;
    }
    return true;
}
