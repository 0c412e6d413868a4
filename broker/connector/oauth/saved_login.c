#include "broker/connector/core/masking.h"
#include "broker/connector/oauth/oauth.h"

#define SAVED_LOGIN_VERSION 1

SavedLogin saved_login;

static const struct {
    const char *key;
    char **field;
} fields[] = {
    {"wanted_scope", &saved_login.wanted_scope},
    {"metadata_url", &saved_login.metadata_url},
    {"issuer", &saved_login.issuer},
    {"token_endpoint", &saved_login.token_endpoint},
    {"resource", &saved_login.resource},
    {"client_id", &saved_login.client_id},
    {"client_secret", &saved_login.client_secret},
    {"auth_method", &saved_login.auth_method},
    {"scope", &saved_login.scope},
    {"access_token", &saved_login.access_token},
    {"refresh_token", &saved_login.refresh_token},
};
/* From "issuer" on, the fields are of no use with another issuer. */
#define FIRST_BOUND_FIELD 2

static void (*borrower)(Str saved);

void saved_login_set(char **field, const char *value) {
    char *copy = value && strlen(value) <= OAUTH_MAX_VALUE_BYTES ? xstrdup(value) : NULL;
    free(*field);
    *field = copy;
    if (field == &saved_login.access_token || field == &saved_login.refresh_token ||
        field == &saved_login.client_secret) {
        keys_add(copy);
        masking_add_token(copy);
    }
}

void saved_login_load(Str saved) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, saved, IGNORE_ERROR);
    if (json_double(json_get(root, "version"), 0) != SAVED_LOGIN_VERSION)
        root = NULL;
    for (size_t i = 0; i < COUNT(fields); i++) {
        AUTO_FREE char *value = json_cstring(json_get(root, fields[i].key));
        saved_login_set(fields[i].field, value);
    }
    saved_login.stale_at_ms = (uint64_t)MAX(json_double(json_get(root, "stale_at"), 0), 0);
    const char *issuer = server_setting("issuer");
    if (issuer)
        saved_login_bind(issuer, IGNORE_ERROR);
}

bool saved_login_bind(const char *issuer, Error *error) {
    const char *expected = server_setting("issuer");
    if (!expected && server_setting("clientId"))
        expected = saved_login.issuer;
    if (expected && !issuer_is_same(expected, issuer))
        return error_set(error,
                         "the server names the issuer %.300s, but the client belongs to %.300s. If "
                         "that is right, set oauth.issuer",
                         issuer, expected);
    if (issuer_is_same(saved_login.issuer, issuer))
        return true;
    for (size_t i = FIRST_BOUND_FIELD; i < COUNT(fields); i++)
        saved_login_set(fields[i].field, NULL);
    saved_login.stale_at_ms = 0;
    saved_login_set(&saved_login.issuer, issuer);
    return true;
}

void saved_login_borrow(void (*lent)(Str saved)) {
    borrower = lent;
    link_send_message(server.supervisor, &(Message){.type = MESSAGE_login_take});
}

bool saved_login_take_lent(Str saved) {
    if (!borrower)
        return false;
    steal (&borrower)(saved);
    return true;
}

void saved_login_return(bool save) {
    SCOPED(Buf) saved = {0};
    buf_putc(&saved, '{');
    json_add_number(&saved, "version", SAVED_LOGIN_VERSION);
    for (size_t i = 0; i < COUNT(fields); i++)
        json_add_text(&saved, fields[i].key, *fields[i].field);
    json_add_number(&saved, "stale_at", saved_login.stale_at_ms);
    buf_putc(&saved, '}');
    Error error;
    if (!link_try_send(server.supervisor,
                       MESSAGE_OF(login_give, .login = save ? buf_str(&saved) : (Str){0}), &error))
        server_exit(error.code == ERROR_TOO_LARGE
                        ? "its tokens are too long to be saved"
                        : "its tokens cannot be saved, since the supervisor has ended");
}
