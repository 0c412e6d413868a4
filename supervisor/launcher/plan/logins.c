#include "supervisor/launcher/plan/logins.h"

#include "protocol/redact/redact.h"

#include <fnmatch.h>

/* clang-format off */
/* What says where packages come from, or changes what an install leaves in the project. */
static const List npm_keys = LIST(
    "registry", "@*:registry", "store-dir", "virtual-store-dir*", "node-linker", "*hoist*",
    "package-import-method", "save-*", "*peer-dep*", "auto-install-peers", "engine-strict",
    "ignore-scripts", "package-lock", "lockfile-*", "install-*", "offline", "prefer-*", "audit",
    "fund", "update-notifier", "m*-release-age*", "before", "enable-*", "manage-package-manager-*");

/* "table.key", in the files of cargo, uv, pip and Go. */
static const List table_keys = LIST(
    "source.*", "registries.*index", "registries.*protocol", "registry.default", "build.*",
    "target.*", "profile.*", "alias.*", "net.offline", "resolver.*", "unstable.*",
    "*index-url", "*index_url", "*.find-links", "*.no-index", "*.require-virtualenv",
    "index.name", "index.url", "index.default", "index.explicit", ".index-strategy", ".offline",
    ".python-preference", ".python-downloads", ".exclude-newer", ".resolution", ".prerelease",
    ".GOPROXY", ".GOPRIVATE", ".GONOPROXY", ".GONOSUMDB", ".GOSUMDB", ".GOFLAGS", ".GOTOOLCHAIN",
    ".GO111MODULE", ".GOEXPERIMENT", ".CGO_ENABLED");

/* Maven notes which repository or mirror gave it each file, and offline uses no other's. */
static const List maven_elements = LIST(
    "settings", "localRepository", "offline", "pluginGroups", "pluginGroup", "mirrors", "mirror",
    "mirrorOf", "blocked", "id", "name", "url", "layout", "profiles", "profile", "activation",
    "activeByDefault", "jdk", "repositories", "repository", "pluginRepositories",
    "pluginRepository", "releases", "snapshots", "enabled", "updatePolicy", "checksumPolicy",
    "activeProfiles", "activeProfile");
/* clang-format on */

bool logins_strip_value(Buf *out, const char *text) {
    SCOPED(Buf) plain = {0};
    SCOPED(Buf) redacted = {0};
    for (const char *at = text; *at;) {
        if (!has_http_scheme(at)) {
            buf_putc(&plain, *at++);
            continue;
        }
        const char *host = strstr(at, "//") + 2;
        const char *login_end = memrchr(host, '@', strcspn(host, "/ \t\n\"'"));
        buf_put(&plain, (Str){at, (size_t)(host - at)});
        at = login_end ? login_end + 1 : host;
    }
    AUTO(Redactor) *redactor = redactor_new(NULL);
    if (redact_text(redactor, &redacted, buf_str(&plain)))
        return false;
    buf_put(out, buf_str(&plain));
    return true;
}

static bool matches_any(List patterns, const char *key) {
    LIST_EACH (pattern, patterns)
        if (fnmatch(pattern, key, 0) == 0)
            return true;
    return false;
}

static void put_setting(Buf *out, List allowed, const char *table, const char *setting) {
    AUTO_FREE char *key = xprintf("%s%.*s", table, (int)strcspn(setting, "= \t"), setting);
    if (strchr(setting, '=') && matches_any(allowed, key) && logins_strip_value(out, setting))
        buf_putc(out, '\n');
}

static const char *skip_byte_order_mark(const char *text) {
    return starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

void logins_strip_npmrc(Buf *out, const char *text) {
    AUTO_FREE char *copy = xstrdup(skip_byte_order_mark(text));
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, " \t");
        if (!strchr("#;/", *line))
            put_setting(out, npm_keys, "", line);
    }
}

/* Appends one setting without its comments, and returns what follows. It goes on while a bracket
 * is open or, as INI has it, while an indented line holds a bare URL or path. */
static const char *take_setting(const char *at, Buf *setting) {
    char quote = 0;
    for (int depth = 0; *at; at++) {
        if (!quote && *at == '#' && strchr(" \t\n", at[-1]) && !*(at = strchrnul(at, '\n')))
            break;
        if (*at == '\n') {
            const char *next = at + 1 + strspn(at + 1, " \t");
            quote = 0;
            if (depth <= 0 && (next == at + 1 || !(has_http_scheme(next) || *next == '/')))
                break;
        } else if (quote == '"' && *at == '\\' && at[1]) {
            buf_putc(setting, *at++);
        } else if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = (char)(quote ? 0 : *at);
        } else if (!quote) {
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        }
        if (*at != '\r')
            buf_putc(setting, *at);
    }
    return at;
}

void logins_strip_table(Buf *out, const char *text) {
    AUTO_FREE char *table = xstrdup(".");
    for (const char *at = skip_byte_order_mark(text); *(at += strspn(at, " \t\r\n"));) {
        SCOPED(Buf) setting = {0};
        if (strchr("#;", *at)) {
            at = strchrnul(at, '\n');
            continue;
        }
        at = take_setting(at, &setting);
        const char *line = buf_text(&setting), *name = line + strspn(line, "[ ");
        if (*line != '[') {
            put_setting(out, table_keys, table, line);
            continue;
        }
        free(table);
        table = xprintf("%.*s.", (int)strcspn(name, "]"), name);
        if (!logins_strip_value(out, line))
            return; /* what follows would join the table before it */
        buf_putc(out, '\n');
    }
}

static const char *after(const char *at, const char *end) {
    const char *found = strstr(at, end);
    return found ? found + strlen(end) : at + strlen(at);
}

void logins_strip_maven(Buf *out, const char *text) {
    size_t dropped = 0; /* how deep within an element that is left out */
    for (const char *at = strchrnul(text, '<'), *next; *at; at = next) {
        const bool is_cdata = starts_with(at, "<![CDATA[");
        if (*at != '<' || is_cdata) {
            next = is_cdata ? after(at, "]]>") : strchrnul(at, '<');
            AUTO_FREE char *content = str_dup((Str){at, (size_t)(next - at)});
            if (!dropped)
                logins_strip_value(out, content);
            continue;
        }
        next = after(at, starts_with(at, "<!--") ? "-->" : ">");
        if (at[1] == '!' || at[1] == '?' || !at[1] || next[-2] == '/')
            continue;
        const bool closes = at[1] == '/';
        const char *start = at + 1 + closes;
        AUTO_FREE char *name = str_dup((Str){start, strcspn(start, "> \t\r\n")});
        if (!dropped && list_has(maven_elements, name))
            buf_printf(out, "<%s%s>", closes ? "/" : "", name);
        else if (!closes)
            dropped++;
        else if (dropped)
            dropped--;
    }
}
