#include "broker/connector/oauth/oauth.h"

#include "protocol/base/base64.h"
#include "protocol/base/digest.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#define END_WAIT_MS 2000

static struct {
    Link *command;
    HttpRequest *probe;
    char *redirect;
    const Discovery *found;
    bool awaits_return;
    char state[33], verifier[65];
} login;

static _Noreturn void finish(const char *problem) {
    link_send(login.command, login_ended, .problem = problem);
    link_drain(login.command, END_WAIT_MS, IGNORE_ERROR);
    server_exit("");
}

static void on_lent(Str earlier UNUSED) {
    saved_login_return(true);
    finish("");
}

static void on_redeemed(const HttpAnswer *answer UNUSED, const char *problem) {
    if (problem)
        finish(problem);
    saved_login_borrow(on_lent);
}

/* Against a mix-up, nothing else in the response is looked at before this holds. */
static bool is_from_issuer(const char *url) {
    AUTO_FREE char *issuer = url_parameter(url, "iss");
    return issuer ? streq(issuer, login.found->issuer)
                  : !json_is_true(json_get(login.found->metadata,
                                           "authorization_response_iss_parameter_supported"));
}

static void take_return(const char *url) {
    SCOPED(Buf) form = {0};
    AUTO_FREE char *state = url_parameter(url, "state");
    if (!state || strlen(state) != strlen(login.state) ||
        CRYPTO_memcmp(state, login.state, strlen(state)) != 0) {
        link_send_message(login.command, &(Message){.type = MESSAGE_login_stray});
        return;
    }
    login.awaits_return = false;
    if (!is_from_issuer(url))
        finish("the browser's answer does not name the issuer that was asked");
    AUTO_FREE char *code = url_parameter(url, "code");
    AUTO_FREE char *reason = url_parameter(url, "error");
    AUTO_FREE char *words = url_parameter(url, "error_description");
    if (reason || !code) {
        Error error;
        error_set(&error, "the authorization server said no: %.100s%s%.300s",
                  reason ? reason : "it sent no code", words ? ": " : "", words ? words : "");
        oauth_advise_on_resource(&error);
        finish(error.text);
    }
    form_add(&form, "grant_type", "authorization_code");
    form_add(&form, "code", code);
    form_add(&form, "redirect_uri", login.redirect);
    form_add(&form, "code_verifier", login.verifier);
    saved_login_set(&saved_login.refresh_token, NULL);
    redeem(&form, on_redeemed);
}

static void send_person(void) {
    SCOPED(Buf) challenge = {0};
    SCOPED(Buf) query = {0};
    unsigned char hash[SHA256_DIGEST_LENGTH];
    Error error;
    AUTO_FREE char *endpoint = discovery_endpoint(login.found, "authorization_endpoint", &error);
    if (!endpoint)
        finish(error.text);
    random_hex(login.state, sizeof(login.state));
    random_hex(login.verifier, sizeof(login.verifier));
    SHA256((const unsigned char *)login.verifier, strlen(login.verifier), hash);
    base64url_put(&challenge, (Str){(const char *)hash, sizeof(hash)});
    form_add(&query, "response_type", "code");
    form_add(&query, "client_id", saved_login.client_id);
    form_add(&query, "redirect_uri", login.redirect);
    form_add(&query, "state", login.state);
    form_add(&query, "code_challenge", buf_text(&challenge));
    form_add(&query, "code_challenge_method", "S256");
    oauth_add_resource(&query);
    form_add(&query, "scope", saved_login.scope);
    AUTO_FREE char *url =
        xprintf("%s%c%s", endpoint, strchr(endpoint, '?') ? '&' : '?', query.data);
    login.awaits_return = true;
    if (!link_try_send(login.command,
                       MESSAGE_OF(login_visit, .url = url, .issuer = login.found->issuer,
                                  .scope = saved_login.scope),
                       &error))
        finish(error.code == ERROR_TOO_LARGE ? "the address to log in at is too long"
                                             : "`postern login` has ended");
}

static void on_registered(void *context UNUSED, const HttpAnswer *answer) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *client = answer->status / 100 == 2 ? json_parse(&doc, answer->body, &error) : NULL;
    AUTO_FREE char *id = json_cstring(json_get(client, "client_id"));
    AUTO_FREE char *secret = json_cstring(json_get(client, "client_secret"));
    AUTO_FREE char *method = json_cstring(json_get(client, "token_endpoint_auth_method"));
    if (!id) {
        answer_describe(answer, &error);
        error_prefix(&error, "cannot register Postern as a client; oauth.clientId can name one");
        finish(error.text);
    }
    saved_login_set(&saved_login.client_id, id);
    saved_login_set(&saved_login.client_secret, secret && secret[0] ? secret : NULL);
    if (method)
        saved_login_set(&saved_login.auth_method, method);
    send_person();
}

static void register_client(void) {
    static const char methods[] = "token_endpoint_auth_methods_supported";
    SCOPED(Buf) body = {0};
    Error error;
    AUTO_FREE char *endpoint = discovery_endpoint(login.found, "registration_endpoint", &error);
    if (!endpoint) {
        error_prefix(&error, "register a client by hand, and set oauth.clientId");
        finish(error.text);
    }
    bool needs_secret = !discovery_lists(login.found, methods, "none");
    saved_login_set(&saved_login.auth_method, discovery_auth_method(login.found, needs_secret));
    buf_putc(&body, '{');
    json_add_text(&body, "client_name", "Postern");
    json_add_text(&body, "application_type", "native");
    json_add_list(&body, "redirect_uris", LIST(login.redirect));
    json_add_list(&body, "grant_types", LIST("authorization_code", "refresh_token"));
    json_add_list(&body, "response_types", LIST("code"));
    json_add_text(&body, "token_endpoint_auth_method", saved_login.auth_method);
    json_add_text(&body, "scope", saved_login.scope);
    buf_putc(&body, '}');
    oauth_send((HttpAsk){.method = "POST",
                         .url = endpoint,
                         .headers = LIST(CONTENT_JSON, "Accept: application/json"),
                         .body = buf_str(&body),
                         .done = on_registered});
}

static void choose_client(void) {
    const char *document = server_setting("clientMetadataUrl");
    AUTO_FREE char *path = url_path(document);
    AUTO_FREE char *origin = url_origin(login.redirect);
    if (document && !(path && path[0] && url_is_https(document)))
        finish("oauth.clientMetadataUrl must use https, and have a path");
    if (origin && !url_is_https(origin) && !url_is_loopback(origin))
        finish("oauth.redirectUri must use https, or be on this machine");
    if (server_setting("clientId")) {
        send_person();
    } else if (document && json_is_true(json_get(login.found->metadata,
                                                 "client_id_metadata_document_supported"))) {
        saved_login_set(&saved_login.client_id, document);
        saved_login_set(&saved_login.client_secret, NULL);
        send_person();
    } else {
        register_client();
    }
}

static void on_discovered(const Discovery *found, const char *problem) {
    Error error;
    if (problem || !discovery_adopt(found, &error))
        finish(problem ? problem : error.text);
    login.found = found;
    if (streq(server_setting("oauth"), "client_credentials")) {
        redeem_client_credentials(on_redeemed);
        return;
    }
    /* A client cannot see whether its challenge is ignored, so someone has to vouch for it. */
    if (!server_setting("assumePkce") &&
        !discovery_lists(found, "code_challenge_methods_supported", "S256"))
        finish("the authorization server does not list PKCE with S256, without which no login is "
               "safe. If it supports that all the same, as Entra and Cognito do, set "
               "oauth.assumePkce to true");
    if (saved_login.scope && discovery_lists(found, "scopes_supported", "offline_access"))
        scope_add(&saved_login.scope, "offline_access");
    choose_client();
}

static void on_probed(void *context UNUSED, const HttpAnswer *answer) {
    AUTO_FREE char *scope = challenge_parameter(answer->challenge, "scope");
    AUTO_FREE char *url = challenge_parameter(answer->challenge, "resource_metadata");
    Error error;
    if (!answer->sent) {
        answer_describe(answer, &error);
        finish(error.text);
    }
    scope_add(&saved_login.wanted_scope, scope);
    if (url)
        saved_login_set(&saved_login.metadata_url, url);
    discovery_start(on_discovered);
}

static void on_probe_stream(void *context, const HttpAnswer *part UNUSED) {
    http_cancel(login.probe);
    on_probed(context, &(HttpAnswer){.sent = true, .challenge = ""});
}

/* Many servers let the handshake pass without a token, but hardly a listing. */
static void probe(void) {
    SCOPED(Strings) headers = {0};
    Error error;
    bool old = server_setting("transport");
    strings_add_all(&headers, strings_list(&server.headers));
    strings_add_all(&headers, old ? LIST(ACCEPT_EVENTS)
                                  : LIST(ACCEPT_BOTH, CONTENT_JSON, "Mcp-Method: tools/list",
                                         ("MCP-Protocol-Version: " MCP_STATELESS)));
    HttpAsk ask = {
        .method = old ? "GET" : "POST",
        .url = server.url,
        .headers = strings_list(&headers),
        .body =
            str("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\",\"params\":{\"_meta\":{"
                "\"" MCP_META "protocolVersion\":\"" MCP_STATELESS "\",\"" MCP_META
                "clientInfo\":" MCP_SELF ",\"" MCP_META "clientCapabilities\":{}}}}"),
        .timeout_ms = 2 * server.connect_ms,
        .max_answer_bytes = OAUTH_MAX_BYTES,
        .done = on_probed,
        .stream = on_probe_stream,
        .follow = true};
    login.probe = http_send(server.client, &ask, &error);
    if (!login.probe)
        finish(error.text);
}

static bool on_command_message(void *context UNUSED, Message *message) {
    if (message->type == MESSAGE_login_begin && !login.redirect) {
        login.redirect = xstrdup(message->login_begin.redirect);
        probe();
    } else if (message->type == MESSAGE_login_return && login.awaits_return) {
        take_return(message->login_return.url);
    } else {
        return false;
    }
    return true;
}

void login_open(Message_remote_login *message) {
    server_init(message->server, message->settings, message->env, message->connect_ms);
    saved_login_load(message->login);
    login.command = link_new(steal_fd(&message->link), ROLE_CONNECTOR, ROLE_CLI,
                             &(LinkHandler){on_command_message, connector_on_closed, NULL});
}
