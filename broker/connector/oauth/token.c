#include "broker/connector/oauth/oauth.h"

#define MAX_TRIES 3
/* A token that expires as it arrives must not be renewed for ever. */
#define MIN_USE_MS 5000

static struct {
    bool running;
    bool early;        /* nothing was refused yet: the token has only grown old */
    bool wants_scope;  /* it works, but not for this */
    char *old_token;   /* which is no answer */
    char *scope, *url; /* from the challenges */
    Error refusal;
} renewal;

static uint64_t token_number = 1, renewed_ms;
static bool token_is_fresh; /* it came from the issuer just now, not from what was saved */
static void (*watcher)(const char *problem, FailureKind kind, uint64_t retry_after);

void token_watch(void (*renewed)(const char *problem, FailureKind kind, uint64_t retry_after)) {
    watcher = renewed;
}

static bool needs_no_person(void) {
    return streq(server_setting("oauth"), "client_credentials");
}

static void finish(bool save, const char *problem, FailureKind kind, uint64_t retry_after) {
    saved_login_return(save);
    renewal.running = false;
    renewed_ms = clock_ms();
    token_is_fresh = save && !problem;
    token_number += !problem;
    if (problem)
        saved_login.stale_at_ms = 0;
    watcher(renewal.early ? NULL : problem, kind, retry_after);
}

static void ask_for_login(const char *why) {
    Error error;
    error_set(&error, "%s. A person must run `postern login %s`", why, server.name);
    finish(true, error.text, FAILURE_LOGIN, 0);
}

static void on_redeemed(const HttpAnswer *answer, const char *problem) {
    bool final = redeem_is_refused(answer);
    bool refused = final || answer->status == 400 || answer->status == 401;
    if (problem && refused && !needs_no_person()) {
        if (final)
            saved_login_set(&saved_login.refresh_token, NULL);
        ask_for_login(problem);
    } else {
        finish(!problem, problem, refused ? FAILURE_LOGIN : FAILURE_BROKEN, answer->retry_after);
    }
}

static void on_discovered(const Discovery *found, const char *problem) {
    Error error;
    if (problem || !discovery_adopt(found, &error)) {
        finish(false, problem ? problem : error.text, FAILURE_LOGIN, 0);
        return;
    }
    redeem_client_credentials(on_redeemed);
}

/* A new token with the same scopes would be refused too, so each scope is asked for once. */
static bool check_step_up(Error *error) {
    AUTO_FREE char *asked = saved_login.scope ? xstrdup(saved_login.scope) : NULL;
    const char *scope = renewal.scope ? renewal.scope : "";
    if (!scope_add(&asked, scope))
        return error_set(error,
                         "it wants the scope \"%.300s\", which was asked for already. This account "
                         "or client may not have it, so do not retry",
                         scope);
    return !server_setting("scope") ||
           error_set(error, "it wants the scope \"%.300s\", which oauth.scopes leaves out", scope);
}

static bool is_stale(void) {
    return saved_login.stale_at_ms && clock_wall_ms() >= saved_login.stale_at_ms;
}

static void on_lent(Str saved) {
    SCOPED(Buf) form = {0};
    Error error;
    if (saved.len)
        saved_login_load(saved);
    /* A login, or another workspace's connector, may have been there first. */
    bool differs = saved_login.access_token &&
                   !(renewal.old_token && streq(saved_login.access_token, renewal.old_token));
    if (differs && !is_stale()) {
        finish(false, NULL, FAILURE_LOGIN, 0);
        return;
    }
    if (renewal.wants_scope && !check_step_up(&error)) {
        finish(false, error.text, FAILURE_LOGIN, 0);
        return;
    }
    scope_add(&saved_login.wanted_scope, renewal.scope);
    if (renewal.url)
        saved_login_set(&saved_login.metadata_url, renewal.url);
    if (needs_no_person()) {
        discovery_start(on_discovered);
    } else if (renewal.wants_scope) {
        error_set(&error, "it wants more scope: \"%.300s\"", renewal.scope);
        ask_for_login(error.text);
    } else if (saved_login.refresh_token && saved_login.token_endpoint) {
        form_add(&form, "grant_type", "refresh_token");
        form_add(&form, "refresh_token", saved_login.refresh_token);
        redeem(&form, on_redeemed);
    } else {
        ask_for_login(renewal.refusal.text);
    }
}

static void begin(bool early) {
    renewal.running = true;
    renewal.early = early;
    renewal.wants_scope = false;
    saved_login_set(&renewal.old_token, saved_login.access_token);
    free(steal(&renewal.scope));
    saved_login_borrow(on_lent);
}

bool token_is_renewing(void) {
    return renewal.running;
}

bool token_is_ready(void) {
    if (!renewal.running && is_stale() && (!renewed_ms || clock_ms() - renewed_ms >= MIN_USE_MS))
        begin(true);
    return !renewal.running;
}

uint64_t token_add_header(Strings *headers) {
    if (saved_login.access_token)
        strings_add_owned(headers, xprintf("Authorization: Bearer %s", saved_login.access_token));
    return token_number;
}

bool token_is_challenged(const HttpAnswer *answer) {
    if (!server_setting("oauth") || answer->status != 403)
        return server_setting("oauth") && answer->status == 401;
    AUTO_FREE char *reason = challenge_parameter(answer->challenge, "error");
    return reason && streq(reason, "insufficient_scope");
}

bool token_renew(const HttpAnswer *answer, uint64_t sent_with, unsigned tries, Error *error) {
    bool wants_scope = answer->status == 403;
    if (tries >= MAX_TRIES || (tries > 0 && token_is_fresh && !wants_scope)) {
        AUTO_FREE char *advice =
            xprintf("it refuses a new token too, so a person may need to run `postern login %s`",
                    server.name);
        answer_describe(answer, error);
        return error_prefix(error, "%s", needs_no_person() ? "it refuses a new token too" : advice);
    }
    if (sent_with != token_number)
        return true;
    if (!renewal.running)
        begin(false);
    AUTO_FREE char *scope = challenge_parameter(answer->challenge, "scope");
    AUTO_FREE char *url = challenge_parameter(answer->challenge, "resource_metadata");
    renewal.early = false;
    renewal.wants_scope |= wants_scope;
    scope_add(&renewal.scope, scope);
    saved_login_set(&renewal.url, url);
    answer_describe(answer, &renewal.refusal);
    return true;
}
