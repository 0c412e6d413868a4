#include "broker/connector/masking.h"
#include "broker/connector/oauth.h"

#define GRANT_VERSION 1

Grant grant;

static const struct {
    const char *key;
    char **field;
} fields[] = {
    {"wanted_scope", &grant.wanted_scope},
    {"metadata_url", &grant.metadata_url},
    {"issuer", &grant.issuer},
    {"token_endpoint", &grant.token_endpoint},
    {"resource", &grant.resource},
    {"client_id", &grant.client_id},
    {"client_secret", &grant.client_secret},
    {"auth_method", &grant.auth_method},
    {"scope", &grant.scope},
    {"access_token", &grant.access_token},
    {"refresh_token", &grant.refresh_token},
};
/* From "issuer" on, the fields are of no use with another issuer. */
#define FIRST_BOUND_FIELD 2

static void (*borrower)(Str saved);

void grant_set(char **field, const char *value) {
    char *copy = value && strlen(value) <= OAUTH_MAX_VALUE_BYTES ? xstrdup(value) : NULL;
    free(*field);
    *field = copy;
    if (field == &grant.access_token || field == &grant.refresh_token ||
        field == &grant.client_secret) {
        keys_add(copy);
        masking_add_token(copy);
    }
}

void grant_load(Str saved) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, saved, IGNORE_ERROR);
    if (json_double(json_get(root, "version"), 0) != GRANT_VERSION)
        root = NULL;
    for (size_t i = 0; i < COUNT(fields); i++) {
        AUTO_FREE char *value = json_cstring(json_get(root, fields[i].key));
        grant_set(fields[i].field, value);
    }
    grant.stale_at_ms = (uint64_t)MAX(json_double(json_get(root, "stale_at"), 0), 0);
    const char *issuer = server_setting("issuer");
    if (issuer)
        grant_bind(issuer, IGNORE_ERROR);
}

bool grant_bind(const char *issuer, Error *error) {
    const char *expected = server_setting("issuer");
    if (!expected && server_setting("clientId"))
        expected = grant.issuer;
    if (expected && !streq(expected, issuer))
        return error_set(error,
                         "the server names the issuer %.300s, but the client belongs to %.300s. If "
                         "that is right, set oauth.issuer",
                         issuer, expected);
    if (grant.issuer && streq(grant.issuer, issuer))
        return true;
    for (size_t i = FIRST_BOUND_FIELD; i < COUNT(fields); i++)
        grant_set(fields[i].field, NULL);
    grant.stale_at_ms = 0;
    grant_set(&grant.issuer, issuer);
    return true;
}

void grant_borrow(void (*lent)(Str saved)) {
    borrower = lent;
    link_send_message(server.supervisor, &(Message){.type = MESSAGE_login_take});
}

bool grant_take_lent(Str saved) {
    if (!borrower)
        return false;
    steal (&borrower)(saved);
    return true;
}

void grant_return(bool save) {
    SCOPED(Buf) saved = {0};
    buf_putc(&saved, '{');
    json_add_number(&saved, "version", GRANT_VERSION);
    for (size_t i = 0; i < COUNT(fields); i++)
        json_add_text(&saved, fields[i].key, *fields[i].field);
    json_add_number(&saved, "stale_at", grant.stale_at_ms);
    buf_putc(&saved, '}');
    if (!link_send(server.supervisor, login_give, .login = save ? buf_str(&saved) : (Str){0}))
        server_exit(link_is_open(server.supervisor)
                        ? "its tokens are too long to be saved"
                        : "its tokens cannot be saved, since the supervisor has ended");
}
