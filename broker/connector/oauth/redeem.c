#include "broker/connector/oauth/oauth.h"
#include "protocol/base/base64.h"

#include <strings.h>

#define REQUEST_TIMEOUT_MS 30000
#define MAX_LIFETIME_S (366.0 * 86400)
#define MAX_EARLY_MS 60000

static void (*redeemed)(const HttpAnswer *answer, const char *problem);

void oauth_send(HttpAsk ask) {
    Error error;
    ask.timeout_ms = REQUEST_TIMEOUT_MS;
    ask.max_answer_bytes = OAUTH_MAX_BYTES;
    ask.follow = true;
    if (!http_send(server.client, &ask, &error))
        ask.done(ask.context, &(HttpAnswer){.problem = error.text, .session = "", .challenge = ""});
}

void oauth_add_resource(Buf *form) {
    if (!server_setting("omitResource"))
        form_add(form, "resource", saved_login.resource);
}

void oauth_advise_on_resource(Error *refusal) {
    const Error said = *refusal;
    if (!server_setting("omitResource") &&
        (strstr(said.text, "invalid_target") || strcasestr(said.text, "resource")))
        error_set(refusal,
                  "%s. If it does not take the parameter \"resource\", set oauth.omitResource to "
                  "true",
                  said.text);
}

/* Providers have their own words for a bearer token, such as Slack's "user" and "bot". These are
 * the types that are known to be something else. */
static bool is_bearer(const char *type) {
    LIST_EACH (other, LIST("DPoP", "PoP", "mac", "N_A"))
        if (type && strcasecmp(type, other) == 0)
            return false;
    return true;
}

/* Some write the number as a string. */
static double read_seconds(const Json *value) {
    AUTO_FREE char *text = json_cstring(value);
    return text ? strtod(text, NULL) : json_double(value, 0);
}

static bool is_token(const char *text) {
    for (const char *at = text; at && *at; at++)
        if (*at < ' ' || *at > '~')
            return false;
    return text && text[0];
}

static bool take_tokens(Str body, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, body, error);
    AUTO_FREE char *access = json_cstring(json_get(root, "access_token"));
    AUTO_FREE char *refresh = json_cstring(json_get(root, "refresh_token"));
    AUTO_FREE char *type = json_cstring(json_get(root, "token_type"));
    if (MAX(str(access).len, str(refresh).len) > OAUTH_MAX_VALUE_BYTES)
        return error_set(error, "a token in its answer is over %zu KiB",
                         OAUTH_MAX_VALUE_BYTES / KIB);
    if (!is_token(access) || !is_bearer(type))
        return error_set(error, "its answer holds no bearer token");
    saved_login_set(&saved_login.access_token, access);
    if (is_token(refresh))
        saved_login_set(&saved_login.refresh_token, refresh);
    double seconds = read_seconds(json_get(root, "expires_in"));
    uint64_t ms = seconds > 0 ? (uint64_t)(MIN(seconds, MAX_LIFETIME_S) * 1000) : 0;
    saved_login.stale_at_ms = ms ? clock_wall_ms() + ms - MIN(ms / 10, MAX_EARLY_MS) : 0;
    return true;
}

/* Issuers send it with 400, 401, 403 or even 200. */
bool redeem_is_refused(const HttpAnswer *answer) {
    SCOPED(JsonDoc) doc = {0};
    const Json *reason = json_get(json_parse(&doc, answer->body, IGNORE_ERROR), "error");
    return json_is(reason, JSON_STRING) && answer->status < 500 && answer->status != 429 &&
           !json_string_is(reason, "temporarily_unavailable") &&
           !json_string_is(reason, "server_error");
}

static void on_answer(void *context UNUSED, const HttpAnswer *answer) {
    Error error;
    bool ok = answer->status / 100 == 2 && take_tokens(answer->body, &error);
    if (!ok && (answer->status / 100 != 2 || redeem_is_refused(answer))) {
        answer_describe(answer, &error);
        oauth_advise_on_resource(&error);
    }
    if (!ok)
        error_prefix(&error, "the authorization server gave no token");
    redeemed(answer, ok ? NULL : error.text);
}

static char *basic_header(const char *secret) {
    SCOPED(Buf) pair = {0};
    SCOPED(Buf) header = {0};
    form_put_escaped(&pair, saved_login.client_id);
    buf_putc(&pair, ':');
    form_put_escaped(&pair, secret);
    buf_puts(&header, "Authorization: Basic ");
    base64_put(&header, buf_str(&pair));
    return buf_take(&header);
}

void redeem(Buf *form, void (*done)(const HttpAnswer *answer, const char *problem)) {
    const char *secret =
        server_setting("clientId") ? server_setting("clientSecret") : saved_login.client_secret;
    const char *method = secret && saved_login.client_id && saved_login.auth_method
                             ? saved_login.auth_method
                             : "none";
    AUTO_FREE char *basic = streq(method, "client_secret_basic") ? basic_header(secret) : NULL;
    if (!basic)
        form_add(form, "client_id", saved_login.client_id);
    if (streq(method, "client_secret_post"))
        form_add(form, "client_secret", secret);
    oauth_add_resource(form);
    redeemed = done;
    oauth_send((HttpAsk){.method = "POST",
                         .url = saved_login.token_endpoint,
                         .headers = LIST("Content-Type: application/x-www-form-urlencoded",
                                         "Accept: application/json", basic),
                         .body = buf_str(form),
                         .done = on_answer});
}

void redeem_client_credentials(void (*done)(const HttpAnswer *answer, const char *problem)) {
    SCOPED(Buf) form = {0};
    form_add(&form, "grant_type", "client_credentials");
    form_add(&form, "scope", saved_login.scope);
    redeem(&form, done);
}
