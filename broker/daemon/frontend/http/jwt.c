#include "broker/daemon/frontend/http/jwt.h"

#include "protocol/base/base64.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

/* An issuer's clock may be ahead of ours. A token that has expired gets no such grace. */
#define EARLY_S 60
#define LATEST_S 1e12

static const Json *read_part(JsonDoc *doc, const char *start, const char *end) {
    SCOPED(Buf) bytes = {0};
    const Json *part = base64url_read((Str){start, (size_t)(end - start)}, &bytes)
                           ? json_parse_copy(doc, buf_str(&bytes), IGNORE_ERROR)
                           : NULL;
    return json_is(part, JSON_OBJECT) ? part : NULL;
}

static bool is_or_lists(const Json *claim, const char *text) {
    JSON_EACH (each, claim)
        if (json_string_is(each, text))
            return true;
    return json_string_is(claim, text);
}

static bool has_scope(const Json *claims, const char *scope) {
    LIST_EACH (name, LIST("scope", "scp")) {
        AUTO_FREE char *words = json_cstring(json_get(claims, name));
        if (is_or_lists(json_get(claims, name), scope))
            return true;
        for (char *rest = words, *word; (word = strsep(&rest, " "));)
            if (streq(word, scope))
                return true;
    }
    return false;
}

/* A name may be a URL with dots in it, or a path such as realm_access.roles. */
static const Json *find_claim(const Json *claims, const char *name) {
    if (json_get(claims, name))
        return json_get(claims, name);
    AUTO_FREE char *path = xstrdup(name);
    for (char *rest = path, *step; (step = strsep(&rest, "."));)
        claims = json_get(claims, step);
    return claims;
}

static bool check_claims(const Json *claims, const Listen *listen, Error *error) {
    double now = (double)clock_wall_ms() / 1000;
    const Json *start = json_get(claims, "nbf");
    if (!json_string_is(json_get(claims, "iss"), listen->issuer))
        return error_set(error, "the token is from another issuer");
    if (!is_or_lists(json_get(claims, "aud"), listen->audience))
        return error_set(error, "the token is for another audience");
    if (json_double(json_get(claims, "exp"), 0) <= now)
        return error_set(error, "the token has expired, or has no expiry");
    return !start || json_double(start, LATEST_S) <= now + EARLY_S ||
           error_set(error, "the token is not valid yet");
}

/* A renewed token carries on with the sessions of the one before, unless its rights differ. */
static CallerIdentity *identify(const Json *claims, const Listen *listen, Error *error) {
    AUTO_FREE char *user = json_cstring(find_claim(claims, listen->user_claim));
    SCOPED(Buf) owner = {0};
    if (!caller_name_valid(user)) {
        error_set(error, "the token names no user");
        return NULL;
    }
    CallerIdentity *identity =
        identity_new(AUTH_JWT, (Digest){0}, xprintf("jwt %s", listen->issuer));
    identity->caller.user = steal(&user);
    identity->expires_ms =
        (uint64_t)(MIN(json_double(json_get(claims, "exp"), 0), LATEST_S) * 1000);
    names_add(&identity->caller.roles, find_claim(claims, listen->roles_claim));
    names_add(&identity->caller.groups, find_claim(claims, listen->groups_claim));
    json_add_text(&owner, "user", identity->caller.user);
    json_add_list(&owner, "roles", strings_list(&identity->caller.roles));
    json_add_list(&owner, "groups", strings_list(&identity->caller.groups));
    LIST_EACH (name, LIST("sub", "client_id", "azp"))
        json_add_raw(&owner, name, json_raw(json_get(claims, name)));
    identity->owner = DIGEST_OF(str("jwt"), buf_str(&owner));
    return identity;
}

CallerIdentity *jwt_check(const char *token, const Listen *listen, const Jwks *jwks,
                          JwtFault *fault, Error *error) {
    SCOPED(JsonDoc) header_doc = {0};
    SCOPED(JsonDoc) claims_doc = {0};
    SCOPED(Buf) signature = {0};
    const char *first = strchr(token, '.'), *last = strrchr(token, '.');
    const Json *header = first != last ? read_part(&header_doc, token, first) : NULL;
    const Json *claims = header ? read_part(&claims_doc, first + 1, last) : NULL;
    *fault = JWT_INVALID;
    if (!claims || !base64url_read(str(last + 1), &signature)) {
        error_set(error, "the token is no signed JWT");
        return NULL;
    }
    Signature signed_so =
        jwks_verify(jwks, header, (Str){token, (size_t)(last - token)}, buf_str(&signature));
    if (signed_so != SIGNATURE_GOOD) {
        if (signed_so == SIGNATURE_UNKNOWN && check_claims(claims, listen, error))
            *fault = JWT_UNKNOWN_KEY;
        error_set(error, "the token is not signed by a key of the issuer");
        return NULL;
    }
    if (!check_claims(claims, listen, error))
        return NULL;
    LIST_EACH (scope, strings_list(&listen->scopes)) {
        if (!has_scope(claims, scope)) {
            *fault = JWT_LACKS_SCOPE;
            error_set(error, "the token lacks the scope %s", scope);
            return NULL;
        }
    }
    return identify(claims, listen, error);
}
