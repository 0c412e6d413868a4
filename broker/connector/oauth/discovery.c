#include "broker/connector/oauth/oauth.h"

#define PROTECTED "/.well-known/oauth-protected-resource"
#define OAUTH "/.well-known/oauth-authorization-server"
#define OPENID "/.well-known/openid-configuration"

typedef void Discovered(const Json *document, const char *problem);

/* Addresses that are tried in turn, until one has a JSON object. */
static struct {
    Strings urls;
    size_t next;
    JsonDoc *doc;
    Discovered *found;
    Error problem;
} search;

static JsonDoc protected_doc, metadata_doc, confirmation_doc;
static Discovery discovery;
static char *issuer, *resource; /* as the server gives them */
static char *named, *source;    /* the issuer in the metadata, and where that was found */
static void (*finished)(const Discovery *found, const char *problem);

/* A server elsewhere must not have this machine's own ports called. */
static bool check_address(const char *url, Error *error) {
    AUTO_FREE char *origin = url_origin(url);
    if (!origin)
        return error_set(error, "it is not a valid URL");
    if (url_is_loopback(url))
        return url_is_loopback(server.url) ||
               error_set(error, "%.300s is on this machine, and the server is not", origin);
    return url_is_https(url) || error_set(error, "%.300s does not use https", origin);
}

static void search_on(void);

static void on_document(void *context UNUSED, const HttpAnswer *answer) {
    json_doc_clear(search.doc);
    const Json *document =
        answer->status == 200 ? json_parse_copy(search.doc, answer->body, IGNORE_ERROR) : NULL;
    if (json_is(document, JSON_OBJECT)) {
        search.found(document, NULL);
        return;
    }
    answer_describe(answer, &search.problem);
    if (!answer->status)
        search.next = search.urls.count;
    search_on();
}

static void search_on(void) {
    if (search.next == search.urls.count ||
        !check_address(search.urls.data[search.next], &search.problem)) {
        search.found(NULL, search.problem.text);
        return;
    }
    AUTO_FREE char *url = xstrdup(search.urls.data[search.next++]);
    oauth_send((HttpAsk){.method = "GET",
                         .url = url,
                         .headers = LIST("Accept: application/json"),
                         .done = on_document});
}

static void search_begin(JsonDoc *doc, Discovered *found) {
    strings_clear(&search.urls);
    search.next = 0;
    search.doc = doc;
    search.found = found;
}

static void give_up(Error *error, const char *step) {
    error_prefix(error, "%s", step);
    finished(NULL, error->text);
}

static void search_issuer(const char *name, JsonDoc *doc, Discovered *found) {
    AUTO_FREE char *origin = url_origin(name);
    AUTO_FREE char *path = url_path(name);
    search_begin(doc, found);
    strings_add_owned(&search.urls, xprintf("%s" OAUTH "%s", origin, path));
    strings_add_owned(&search.urls, xprintf("%s" OPENID "%s", origin, path));
    if (path[0])
        strings_add_owned(&search.urls, xprintf("%s%s" OPENID, origin, path));
    search_on();
}

static void accept_metadata(void) {
    discovery.issuer = named;
    finished(&discovery, NULL);
}

static void refuse_metadata(void) {
    Error error;
    error_set(&error,
              "that of %.200s names another issuer, %.200s. If you know that the two are one, set "
              "oauth.authServerMetadataUrl to %.300s",
              issuer, named, source);
    give_up(&error, "no usable OAuth metadata");
}

static void on_confirmation(const Json *own, const char *problem UNUSED) {
    if (issuer_confirms(own, discovery.metadata))
        accept_metadata();
    else
        refuse_metadata();
}

static void on_metadata(const Json *metadata, const char *problem) {
    const char *pinned = server_setting("authServerMetadataUrl");
    Error error;
    free(named);
    named = json_cstring(json_get(metadata, "issuer"));
    if (!named) {
        error_set(&error, "%.300s: %s%s", pinned ?: issuer, problem ?: "it names no issuer",
                  pinned ? "" : ". If it is kept elsewhere, set oauth.authServerMetadataUrl");
        give_up(&error, "no usable OAuth metadata");
        return;
    }
    free(source);
    source = xstrdup(search.urls.data[search.next - 1]);
    discovery.metadata = metadata;
    IssuerClaim claim = pinned ? ISSUER_BELIEVED : issuer_judge(issuer, metadata, source);
    if (claim == ISSUER_BELIEVED)
        accept_metadata();
    else if (claim == ISSUER_TO_CONFIRM)
        search_issuer(named, &confirmation_doc, on_confirmation);
    else
        refuse_metadata();
}

static char *choose_issuer(const Json *protected) {
    const Json *all = json_get(protected, "authorization_servers");
    const char *preferred =
        server_setting("issuer") ? server_setting("issuer") : saved_login.issuer;
    JSON_EACH (each, all) {
        AUTO_FREE char *listed = json_cstring(each);
        if (issuer_is_same(listed, preferred))
            return steal(&listed);
    }
    return json_cstring(json_first(all, JSON_ARRAY));
}

static bool take_protected(const Json *protected, Error *error) {
    AUTO_FREE char *origin = url_origin(server.url);
    AUTO_FREE char *path = url_path(server.url);
    free(issuer);
    free(resource);
    /* A server of 2025-03-26 has no such document, and is its own issuer. */
    issuer = protected ? choose_issuer(protected) : xstrdup(server_setting("issuer") ?: origin);
    resource =
        protected ? json_cstring(json_get(protected, "resource")) : xprintf("%s%s", origin, path);
    discovery = (Discovery){issuer, resource, protected};
    if (!url_covers(resource, server.url))
        return error_set(error, "it is for another resource, %.300s", resource ? resource : "none");
    if (server_setting("authServerMetadataUrl"))
        return true;
    return (issuer || error_set(error, "it names no authorization server")) &&
           check_address(issuer, error);
}

static void on_protected(const Json *protected, const char *problem UNUSED) {
    Error error;
    if (!take_protected(protected, &error)) {
        give_up(&error, "the server's OAuth metadata cannot be used");
        return;
    }
    if (!server_setting("authServerMetadataUrl")) {
        search_issuer(issuer, &metadata_doc, on_metadata);
        return;
    }
    search_begin(&metadata_doc, on_metadata);
    strings_add(&search.urls, server_setting("authServerMetadataUrl"));
    search_on();
}

void discovery_start(void (*done)(const Discovery *found, const char *problem)) {
    AUTO_FREE char *origin = url_origin(server.url);
    AUTO_FREE char *path = url_path(server.url);
    Error error;
    finished = done;
    if (!check_address(server.url, &error)) {
        give_up(&error, "a token would not be safe on its way");
        return;
    }
    search_begin(&protected_doc, on_protected);
    if (saved_login.metadata_url && check_address(saved_login.metadata_url, &error))
        strings_add(&search.urls, saved_login.metadata_url);
    if (path[0])
        strings_add_owned(&search.urls, xprintf("%s" PROTECTED "%s", origin, path));
    strings_add_owned(&search.urls, xprintf("%s" PROTECTED, origin));
    search_on();
}

char *discovery_endpoint(const Discovery *found, const char *key, Error *error) {
    AUTO_FREE char *url = json_cstring(json_get(found->metadata, key));
    if (url ? check_address(url, error) : error_set(error, "there is none"))
        return steal(&url);
    error_prefix(error, "the %s of %.300s", key, found->issuer);
    return NULL;
}

bool discovery_lists(const Discovery *found, const char *key, const char *item) {
    JSON_EACH (each, json_get(found->metadata, key))
        if (json_string_is(each, item))
            return true;
    return false;
}

const char *discovery_auth_method(const Discovery *found, bool has_secret) {
    static const char key[] = "token_endpoint_auth_methods_supported";
    if (!has_secret)
        return "none";
    return !discovery_lists(found, key, "client_secret_basic") &&
                   discovery_lists(found, key, "client_secret_post")
               ? "client_secret_post"
               : "client_secret_basic";
}

bool discovery_adopt(const Discovery *found, Error *error) {
    AUTO_FREE char *endpoint = discovery_endpoint(found, "token_endpoint", error);
    if (!endpoint || !saved_login_bind(found->issuer, error))
        return false;
    saved_login_set(&saved_login.token_endpoint, endpoint);
    saved_login_set(&saved_login.resource, found->resource);
    /* The config's scopes are all that is ever asked for: no server can add to them. */
    if (server_setting("scope"))
        saved_login_set(&saved_login.scope, NULL);
    scope_add(&saved_login.scope, server_setting("scope") ?: saved_login.wanted_scope);
    JSON_EACH (each, saved_login.scope ? NULL : json_get(found->protected, "scopes_supported")) {
        AUTO_FREE char *scope = json_cstring(each);
        scope_add(&saved_login.scope, scope);
    }
    saved_login_set(&saved_login.wanted_scope, NULL);
    if (server_setting("clientId")) {
        saved_login_set(&saved_login.client_id, server_setting("clientId"));
        saved_login_set(&saved_login.auth_method,
                        discovery_auth_method(found, server_setting("clientSecret") != NULL));
    }
    return true;
}
