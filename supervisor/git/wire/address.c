#include "supervisor/git/wire/address.h"

#include "protocol/base/uri.h"

static char *decoded(const char *text) {
    Buf out = {0};
    percent_decode(&out, str(text));
    return buf_take(&out);
}

static void trim_slashes(char *path) {
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = '\0';
}

/* By its text alone, since a sandbox does not see the folders on the way. */
static bool parse_path(GitUrl *url, const char *text, const char *folder) {
    AUTO_FREE char *joined = path_join(folder, text);
    Buf path = {0};
    for (char *rest = joined, *name; (name = strsep(&rest, "/"));) {
        if (streq(name, "..") && path.len)
            buf_resize(&path, (size_t)(strrchr(path.data, '/') - path.data));
        else if (!list_has(LIST("", ".", ".."), name))
            buf_printf(&path, "/%s", name);
    }
    *url = (GitUrl){.scheme = GIT_SCHEME_LOCAL, .path = buf_take(&path)};
    return url->path[0];
}

static bool parse_http(GitUrl *url, const char *text) {
    const Uri uri = uri_split(str(text));
    *url =
        (GitUrl){.scheme = GIT_SCHEME_HTTP,
                 .host = xprintf("%.*s://%.*s", STR_FORMAT(uri.scheme), STR_FORMAT(uri.host_port)),
                 .path = str_dup(uri.path),
                 .login = uri.login.data ? str_dup(uri.login) : NULL};
    trim_slashes(url->path);
    return !uri.query.data && !uri.fragment.data;
}

/* `authority` is [USER@]HOST[:PORT]. Brackets may hold an IPv6 address, or a host with its port. */
static bool parse_ssh(GitUrl *url, Str authority, const char *path) {
    AUTO_FREE char *text = str_dup(authority);
    const char *bracket = strrchr(text, ']');
    char *colon = strrchr(text, ':');
    const bool has_port = colon && (colon == strchr(text, ':') || (bracket && colon > bracket));
    Buf host = {0};
    *url = (GitUrl){.scheme = GIT_SCHEME_SSH,
                    .port =
                        has_port ? str_dup((Str){colon + 1, strcspn(colon + 1, "]")}) : xstrdup(""),
                    .path = xstrdup(path + starts_with(path, "/~"))};
    for (const char *at = text; *at && !(has_port && at == colon); at++)
        if (!strchr("[]", *at))
            buf_putc(&host, *at);
    url->host = buf_take(&host);
    return url->host[0] && url->host[0] != '-' && url->path[0] && url->path[0] != '-' &&
           !url->port[strspn(url->port, "0123456789")];
}

bool git_url_parse(GitUrl *url, const char *text, const char *folder) {
    git_url_clear(url);
    if (has_http_scheme(text))
        return parse_http(url, text);
    LIST_EACH (scheme, LIST("ssh://", "git+ssh://", "ssh+git://", "file://")) {
        if (!starts_with(text, scheme))
            continue;
        AUTO_FREE char *rest = decoded(text + strlen(scheme));
        const char *path = strchr(rest, '/');
        return path && (streq(scheme, "file://")
                            ? parse_path(url, path, "/")
                            : parse_ssh(url, (Str){rest, (size_t)(path - rest)}, path));
    }
    const char *first = text + strcspn(text, ":/"), *bracket = strchr(text, ']');
    if (*first != ':')
        return parse_path(url, text, folder);
    if (starts_with(first, "://") || starts_with(first, "::"))
        return false;
    const char *colon = bracket && bracket > first && bracket[1] == ':' ? bracket + 1 : first;
    return parse_ssh(url, (Str){text, (size_t)(colon - text)}, colon + 1);
}

void git_url_clear(GitUrl *url) {
    free(url->host);
    free(url->port);
    free(url->path);
    free(url->login);
    *url = (GitUrl){0};
}

char *git_url_address(const GitUrl *url) {
    if (url->scheme != GIT_SCHEME_SSH)
        return xprintf("%s%s", url->host ?: "", url->path);
    if (url->port[0])
        return xprintf("[%s:%s]:%s", url->host, url->port, url->path);
    return xprintf("%s:%s", url->host, url->path);
}

/* The host's name if it is reached as forges are, by git@NAME or https://NAME; or else NULL. */
static const char *forge_name(const GitUrl *url) {
    const char *start = url->scheme == GIT_SCHEME_SSH ? "git@" : "https://";
    return starts_with(url->host, start) && !str(url->port).len ? url->host + strlen(start) : NULL;
}

bool git_url_lies_beside(const GitUrl *url, const GitUrl *other) {
    if (url->scheme == GIT_SCHEME_LOCAL || other->scheme == GIT_SCHEME_LOCAL)
        return false;
    const char *forge = forge_name(url), *other_forge = forge_name(other);
    const bool on_forge = forge && other_forge && streq(forge, other_forge);
    if (!on_forge && (url->scheme != other->scheme || !streq(url->host, other->host) ||
                      !str_equal(str(url->port), str(other->port))))
        return false;
    const char *path = url->path + (on_forge && url->path[0] == '/');
    const char *others = other->path + (on_forge && other->path[0] == '/');
    size_t folder = strlen(others);
    while (folder && others[folder - 1] == '/')
        folder--;
    while (folder && others[folder - 1] != '/')
        folder--;
    return strncmp(path, others, folder) == 0 && !strchr("/~", path[folder]) &&
           !strstr(path + folder, "..") && !strpbrk(path + folder, "%\\");
}

char *git_url_below(const char *parent, const char *text) {
    if (!starts_with(text, "./") && !starts_with(text, "../"))
        return xstrdup(text);
    AUTO_FREE char *base = xstrdup(parent);
    char joint = '/';
    trim_slashes(base);
    for (; starts_with(text, "./") || starts_with(text, "../"); text = strchr(text, '/') + 1) {
        char *end = strrchr(base, '/') ?: strrchr(base, ':');
        if (text[1] != '.' || !end)
            continue;
        joint = *end;
        *end = '\0';
    }
    return xprintf("%s%c%s", base, joint, text);
}
