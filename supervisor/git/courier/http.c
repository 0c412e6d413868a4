/* Git's smart HTTP protocol, with the user's http settings and credential helpers. The bodies pass
 * through unread. */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"
#include "protocol/base/uri.h"
#include "supervisor/git/wire/packet.h"

#include <curl/curl.h>
#include <errno.h>
#include <unistd.h>

/* A body up to this is sent with its length, and can be sent again with a login. */
#define MAX_HELD_BYTES (16 * MIB)
#define CONNECT_SECONDS 60L
#define USER_AGENT "git/2.0 (postern/" POSTERN_VERSION ")"

struct GitHttp {
    const Courier *courier;
    const char *service;
    CURL *curl;
    char *base;      /* without a login, and after any redirect */
    Strings headers; /* the user's own */
    char *user;      /* from the URL */
    Buf login;       /* as `git credential` has it */
    bool has_login, approved;
    char failure[CURL_ERROR_SIZE];

    /* One request. */
    Str unsent;
    int in, out;
    const char *wanted_type;
    bool wrong_type;
};

static const struct {
    const char *key, *variable;
    CURLoption option;
} text_options[] = {
    {"http.sslcainfo", "GIT_SSL_CAINFO", CURLOPT_CAINFO},
    {"http.sslcapath", "GIT_SSL_CAPATH", CURLOPT_CAPATH},
    {"http.sslcert", "GIT_SSL_CERT", CURLOPT_SSLCERT},
    {"http.sslkey", "GIT_SSL_KEY", CURLOPT_SSLKEY},
    {"http.proxysslcainfo", "GIT_PROXY_SSL_CAINFO", CURLOPT_PROXY_CAINFO},
    {"http.pinnedpubkey", "", CURLOPT_PINNEDPUBLICKEY},
    {"http.cookiefile", "", CURLOPT_COOKIEFILE},
    {"http.proxy", "", CURLOPT_PROXY},
    {"http.useragent", "", CURLOPT_USERAGENT},
};

static bool is_false(const char *value) {
    LIST_EACH (word, LIST("false", "no", "off", "0", ""))
        if (value && strcasecmp(value, word) == 0)
            return true;
    return false;
}

/* Git's own matching gives only the last value of a key, and there can be several headers. So each
 * is numbered, and git is asked which of them apply. */
static void read_settings(GitHttp *http, GitSettings *settings) {
    const Courier *courier = http->courier;
    SCOPED(Strings) argv = {0};
    strings_add(&argv, "git");
    for (size_t i = 0; i < courier->user.keys.count; i++) {
        const char *key = courier->user.keys.data[i];
        if (!git_key_is_extra_header(key))
            continue;
        strings_add(&argv, "-c");
        strings_add_owned(&argv, xprintf("%s-%zu=true", key, i));
    }
    strings_add_all(&argv, LIST("config", "-z", "--get-urlmatch", "http", http->base));
    git_settings_list(settings, courier, &(ProgramSpec){strings_list(&argv)});
    for (size_t i = 0; i < courier->user.keys.count; i++) {
        AUTO_FREE char *numbered = xprintf("http.extraheader-%zu", i);
        if (!git_settings_get(settings, numbered))
            continue;
        if (courier->user.values.data[i][0])
            strings_add(&http->headers, courier->user.values.data[i]);
        else
            strings_clear(&http->headers);
    }
}

static void apply_settings(GitHttp *http) {
    const Courier *courier = http->courier;
    List env = strings_list(&courier->env);
    SCOPED(GitSettings) settings = {0};
    read_settings(http, &settings);
    for (size_t i = 0; i < COUNT(text_options); i++) {
        const char *value = list_value(env, text_options[i].variable)
                                ?: git_settings_get(&settings, text_options[i].key);
        AUTO_FREE char *expanded = value ? path_with_home(value, courier->home) : NULL;
        if (expanded)
            curl_easy_setopt(http->curl, text_options[i].option, expanded);
    }
    if (list_value(env, "GIT_SSL_NO_VERIFY") ||
        is_false(git_settings_get(&settings, "http.sslverify"))) {
        curl_easy_setopt(http->curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(http->curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (streq(git_settings_get(&settings, "http.version") ?: "", "HTTP/1.1"))
        curl_easy_setopt(http->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(http->curl, CURLOPT_MAXREDIRS,
                     is_false(git_settings_get(&settings, "http.followredirects")) ? 0L : 20L);
}

static long status_of(const GitHttp *http) {
    long status = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_answer(char *bytes, size_t size UNUSED, size_t count, void *context) {
    GitHttp *http = context;
    const char *type = NULL;
    if (status_of(http) != 200)
        return count;
    curl_easy_getinfo(http->curl, CURLINFO_CONTENT_TYPE, &type);
    http->wrong_type = !type || !starts_with(type, http->wanted_type);
    return !http->wrong_type && fd_write_all(http->out, (Str){bytes, count}, IGNORE_ERROR) ? count
                                                                                           : 0;
}

static size_t on_body_wanted(char *bytes, size_t size UNUSED, size_t room, void *context) {
    GitHttp *http = context;
    const size_t held = MIN(room, http->unsent.len);
    if (!held)
        return read_exactly(http->in, bytes, room);
    memcpy(bytes, http->unsent.data, held);
    http->unsent = (Str){http->unsent.data + held, http->unsent.len - held};
    return held;
}

static void use_login(GitHttp *http, const char *user, const char *password) {
    http->has_login = password;
    curl_easy_setopt(http->curl, CURLOPT_USERNAME, user);
    curl_easy_setopt(http->curl, CURLOPT_PASSWORD, password);
}

static void take_urls_login(GitHttp *http, const char *login) {
    SCOPED(Buf) user = {0};
    SCOPED(Buf) password = {0};
    const char *colon = strchrnul(login, ':');
    percent_decode(&user, (Str){login, (size_t)(colon - login)});
    percent_decode(&password, str(colon + (*colon != 0)));
    http->user = buf_take(&user);
    /* A token may stand in the place of the user. If that is refused, the helpers are asked. */
    use_login(http, http->user, buf_text(&password));
    http->has_login = *colon;
}

GitHttp *git_http_new(const Courier *courier) {
    GitHttp *http = NEW(GitHttp);
    /* libcurl finds its proxies and .netrc there. */
    environ = (char **)strings_list(&courier->env);
    *http = (GitHttp){.courier = courier,
                      .service = courier->push ? "git-receive-pack" : "git-upload-pack",
                      .curl = must(curl_easy_init()),
                      .base = xstrdup(courier->address)};
    CURL *curl = http->curl;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->failure);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, USER_AGENT);
    curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, http);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_body_wanted);
    curl_easy_setopt(curl, CURLOPT_READDATA, http);
    apply_settings(http);
    if (courier->url.login)
        take_urls_login(http, courier->url.login);
    return http;
}

static bool run_credential(const GitHttp *http, const char *verb, Str input, Buf *out) {
    return courier_run(http->courier,
                       &(ProgramSpec){LIST("git", "credential", verb), .input = input}, out);
}

static char *login_field(const GitHttp *http, const char *label) {
    const char *at = strstr(buf_text(&http->login), label);
    return at ? str_dup((Str){at + strlen(label), strcspn(at + strlen(label), "\n")}) : NULL;
}

static bool fill_login(GitHttp *http) {
    SCOPED(Buf) question = {0};
    long offered = 0;
    if (!is_visible(http->base) || (http->user && !is_visible(http->user)))
        return false;
    buf_printf(&question, "url=%s\n", http->base);
    if (http->user)
        buf_printf(&question, "username=%s\n", http->user);
    if (!run_credential(http, "fill", buf_str(&question), &http->login))
        return false;
    AUTO_FREE char *user = login_field(http, "\nusername=");
    AUTO_FREE char *password = login_field(http, "\npassword=");
    curl_easy_getinfo(http->curl, CURLINFO_HTTPAUTH_AVAIL, &offered);
    curl_easy_setopt(http->curl, CURLOPT_HTTPAUTH,
                     offered && !(offered & CURLAUTH_BASIC) ? CURLAUTH_ANY : CURLAUTH_BASIC);
    use_login(http, user, password);
    return http->has_login;
}

/* As git does, later requests go where the first was sent on to. No login follows to another host.
 */
static void follow_redirect(GitHttp *http, const char *tail) {
    const char *final = NULL;
    curl_easy_getinfo(http->curl, CURLINFO_EFFECTIVE_URL, &final);
    const size_t length = final ? strlen(final) : 0;
    if (length <= strlen(tail) || !streq(final + length - strlen(tail), tail))
        return;
    AUTO_FREE char *text = str_dup((Str){final, length - strlen(tail)});
    SCOPED(GitUrl) url = {0};
    if (!has_http_scheme(text) || !git_url_parse(&url, text, "/"))
        return;
    AUTO_FREE char *origin = xprintf("%s/", url.host);
    AUTO_FREE char *before = xprintf("%s/", http->base);
    if (strncasecmp(before, origin, strlen(origin)) != 0) {
        free(steal(&http->user));
        buf_clear(&http->login);
        strings_clear(&http->headers);
        use_login(http, NULL, NULL);
    }
    free(http->base);
    http->base = git_url_address(&url);
}

/* `body` is NULL for the advertisement. */
static CURLcode perform(GitHttp *http, bool version_2, const Buf *body, bool whole) {
    AUTO_FREE char *tail = xprintf(body ? "/%s" : "/info/refs?service=%s", http->service);
    AUTO_FREE char *url = xprintf("%s%s", http->base, tail);
    AUTO_FREE char *sent_type = xprintf("Content-Type: application/x-%s-request", http->service);
    AUTO_FREE char *wanted_type =
        xprintf("application/x-%s-%s", http->service, body ? "result" : "advertisement");
    AUTO_FREE char *accept = xprintf("Accept: %s", body ? wanted_type : "*/*");
    struct curl_slist *headers = NULL;
    LIST_EACH (header, strings_list(&http->headers))
        headers = must(curl_slist_append(headers, header));
    LIST_EACH (header, LIST(accept, "Expect:", "Pragma: no-cache", body ? sent_type : NULL))
        headers = must(curl_slist_append(headers, header));
    if (version_2)
        headers = must(curl_slist_append(headers, "Git-Protocol: version=2"));
    http->wanted_type = wanted_type;
    http->failure[0] = '\0';
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(http->curl, CURLOPT_FOLLOWLOCATION, (long)!body);
    if (body) {
        http->unsent = buf_str(body);
        curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, whole ? body->data : NULL);
        curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE,
                         whole ? (curl_off_t)body->len : -1);
    }
    const CURLcode code = curl_easy_perform(http->curl);
    curl_slist_free_all(headers);
    http->wanted_type = NULL;
    if (!body)
        follow_redirect(http, tail);
    return code;
}

static bool explain(const GitHttp *http, CURLcode code, Error *error) {
    const char *address = http->courier->address;
    if (http->wrong_type)
        return error_set(error, "%s does not answer in git's smart HTTP protocol", address);
    if (code != CURLE_OK)
        return error_set(error, "cannot reach %s from outside the sandbox: %s", address,
                         http->failure[0] ? http->failure : curl_easy_strerror(code));
    if (status_of(http) == 401)
        return error_set(error,
                         http->has_login
                             ? "%s refused your login, which was sent from outside the sandbox"
                             : "%s wants a login, and none of your credential helpers has one. Log "
                               "in once with git, outside the sandbox",
                         address);
    return error_set(error, "%s answered with HTTP status %ld", address, status_of(http));
}

bool git_http_request(GitHttp *http, bool version_2, Str start, int in, int out, Error *error) {
    SCOPED(Buf) body = {0};
    SCOPED(Buf) unused = {0};
    size_t more = 0;
    http->in = in;
    http->out = out;
    buf_put(&body, start);
    while (in >= 0 && body.len < MAX_HELD_BYTES &&
           (more = read_exactly(in, buf_reserve(&body, 64 * KIB), 64 * KIB)))
        buf_resize(&body, body.len + more);
    const bool whole = !more;
    CURLcode code = perform(http, version_2, in < 0 ? NULL : &body, whole);
    if (status_of(http) == 401 && whole && !http->has_login && fill_login(http))
        code = perform(http, version_2, in < 0 ? NULL : &body, whole);
    const long status = status_of(http);
    if (http->login.len && !http->approved && (status == 200 || status == 401))
        http->approved = run_credential(http, status == 200 ? "approve" : "reject",
                                        buf_str(&http->login), &unused);
    /* A write fails once the gate has all that it wants. */
    return (status == 200 && !http->wrong_type &&
            (code == CURLE_OK || code == CURLE_WRITE_ERROR)) ||
           explain(http, code, error);
}
