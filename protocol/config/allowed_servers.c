#include "protocol/config/allowed_servers.h"

#include "protocol/config/hosts.h"
#include "protocol/config/layout.h"

#define ANY "*"

/* From the worst fit to the best. */
typedef enum Fit {
    FIT_NONE,
    FIT_ARGUMENTS,
    FIT_VARIABLES,
    FIT_PROXY,
    FIT_WHOLE
} Fit;

static const char *const objections[] = {
    [FIT_NONE] = "it lists no such program or URL. Write a program's whole path, with no variables",
    [FIT_ARGUMENTS] = "that program is listed with other \"args\"",
    [FIT_VARIABLES] = "it has an \"envFile\", or a variable in \"env\" that is not listed",
    [FIT_PROXY] = "a \"proxy\" could answer in that URL's place",
    [FIT_WHOLE] = NULL,
};

static bool check_entry(const Checker *checker, const Json *entry) {
    AUTO_FREE char *command = json_cstring(json_get(entry, "command"));
    AUTO_FREE char *url = json_cstring(json_get(entry, "url"));
    Url parts;
    if (!command == !url || (url && (json_get(entry, "args") || json_get(entry, "env"))))
        return checker_fail(checker, entry,
                            "an allowed server has a \"command\", with any \"args\" and \"env\", "
                            "or else a \"url\"");
    if (command)
        return (command[0] == '/' && !strpbrk(command, "$*")) ||
               checker_fail(checker, entry,
                            "\"command\" must be a whole path, with no wildcards or variables");
    return (url_split(&parts, str(url)) && !parts.login.len && !strpbrk(url, "?#$*")) ||
           checker_fail(checker, entry,
                        "\"url\" must be like https://example.com/mcp, with no login, query, "
                        "wildcards or variables. It covers the paths below it");
}

static const Key text_element = {NULL, SHAPE_TEXT};
static const Key entry_keys[] = {
    {"command", SHAPE_TEXT, KEY_FILLED},
    {"args", SHAPE_LIST, 0, &text_element},
    {"env", SHAPE_LIST, 0, &text_element},
    {"url", SHAPE_TEXT, KEY_FILLED},
    {0},
};
const Key allowed_server_entry = {NULL, SHAPE_OBJECT, 0, entry_keys, .check = check_entry};

static bool is_spelt(const Json *listed, const Json *written) {
    SCOPED(Buf) one = {0};
    SCOPED(Buf) other = {0};
    return str_equal(json_string(listed, &one), written->type == JSON_STRING
                                                    ? json_string(written, &other)
                                                    : json_raw(written));
}

/* ANY stands for one argument, or at the end for all that follow. */
static bool arguments_fit(const Json *listed, const Json *written) {
    VEC(const Json *) words = {0};
    JSON_EACH (word, written)
        vec_push(&words, word);
    size_t at = 0;
    bool fits = true, open = false;
    JSON_EACH (pattern, listed) {
        open = json_string_is(pattern, ANY);
        fits &= at < words.count ? open || is_spelt(pattern, words.data[at])
                                 : open && at + 1 == listed->count;
        at++;
    }
    fits &= open || at == words.count;
    vec_clear(&words);
    return fits;
}

static bool names(const Json *listed, const Json *name) {
    JSON_EACH (each, listed)
        if (json_string_is(each, ANY) || (name && is_spelt(each, name)))
            return true;
    return false;
}

/* A variable such as NODE_OPTIONS or LD_PRELOAD would make another program of it. */
static bool variables_fit(const Json *listed, const Json *server) {
    JSON_EACH_MEMBER (name, value, json_get(server, "env"))
        if (!names(listed, name))
            return false;
    return !json_get(server, "envFile") || names(listed, NULL);
}

static Fit program_fit(const Json *entry, const Json *server) {
    const Json *listed = json_get(entry, "command"), *written = json_get(server, "command");
    if (!listed || !written || !is_spelt(listed, written))
        return FIT_NONE;
    if (!arguments_fit(json_get(entry, "args"), json_get(server, "args")))
        return FIT_ARGUMENTS;
    return variables_fit(json_get(entry, "env"), server) ? FIT_WHOLE : FIT_VARIABLES;
}

/* What could lead out of a path again is not followed. */
static bool path_fits(Str base, const char *rest) {
    AUTO_FREE char *path = str_dup((Str){rest, strcspn(rest, "?#")});
    while (base.len && base.data[base.len - 1] == '/')
        base.len--;
    return strncmp(path, base.data, base.len) == 0 && strchr("/", path[base.len]) &&
           !strpbrk(path + base.len, "$%\\") && !strstr(path + base.len, "..");
}

static bool url_fits(const Json *listed, const Json *written) {
    AUTO_FREE char *base = json_cstring(listed), *text = json_cstring(written);
    Url want, have;
    return base && text && url_split(&want, str(base)) && url_split(&have, str(text)) &&
           !have.login.len && want.secure == have.secure && want.host.port == have.host.port &&
           streq(want.host.name, have.host.name) && path_fits(want.rest, have.rest.data);
}

static Fit fit(const Json *entry, const Json *server) {
    if (!entry_url(server))
        return program_fit(entry, server);
    if (!url_fits(json_get(entry, "url"), entry_url(server)))
        return FIT_NONE;
    return json_is(json_get(server, "proxy"), JSON_STRING) ? FIT_PROXY : FIT_WHOLE;
}

const char *allowed_servers_object(const Json *allowed, const Json *server) {
    Fit best = FIT_NONE;
    JSON_EACH (entry, allowed) {
        const Fit found = fit(entry, server);
        best = MAX(best, found);
    }
    return objections[best];
}
