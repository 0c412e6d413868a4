#include "protocol/config/registries.h"

#include "protocol/config/hosts.h"

#include <ctype.h>

static void allow_host(Expanded *out, const char *text) {
    Url url;
    if (!url_split(&url, str(text)))
        return;
    AUTO_FREE char *host = host_text(&url.host);
    AUTO_FREE char *entry = xprintf("%c%s", HOST_TRUSTED, host);
    strings_add_once(&out->hosts, entry);
}

/* Python's public index keeps its files on another host. */
static void allow(Expanded *out, const char *text) {
    allow_host(out, text);
    if (*POSTERN_PYTHON_INDEX && starts_with(text, POSTERN_PYTHON_INDEX))
        allow_host(out, POSTERN_PYTHON_FILES);
}

static char *trim(char *text) {
    static const char around[] = " \t\r\"'[],";
    text += strspn(text, around);
    for (size_t length = strlen(text); length > 0 && strchr(around, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Allows each URL among the words of `urls`, and sets the variable to them unless the config has.
 * False if there is none. */
static bool adopt(Expanded *out, const char *variable, const char *urls) {
    AUTO_FREE char *copy = str_dup(str(urls));
    SCOPED(Buf) value = {0};
    for (char *rest = copy, *word; (word = strsep(&rest, " \t"));) {
        word = trim(word);
        const char *named = strstr(word, "=http"); /* uv takes NAME=URL */
        const char *text = named ? named + 1 : word;
        Url url;
        if (!url_split(&url, str(text)))
            continue;
        allow(out, text);
        buf_printf(&value, "%s%.*shttp%s://%s", value.len ? " " : "", (int)(text - word), word,
                   url.secure ? "s" : "", url.authority.data);
    }
    if (value.len && variable && !list_value(strings_list(&out->env), variable))
        strings_add_owned(&out->env, xprintf("%s=%s", variable, value.data));
    return value.len > 0;
}

static const char *variable(const Expanded *out, const Filler *filler, List names) {
    const List environments[] = {strings_list(&out->stated), filler->variables->environment};
    for (size_t i = 0; i < COUNT(environments); i++) {
        LIST_EACH (name, names) {
            const char *value = list_value(environments[i], name);
            if (value && value[0])
                return value;
        }
    }
    return NULL;
}

/* Allows what follows one of these flags. */
static bool adopt_arguments(Expanded *out, List flags) {
    bool found = false;
    for (size_t i = 1; i < out->argv.count; i++) {
        LIST_EACH (flag, flags) {
            const char *word = out->argv.data[i];
            found |=
                adopt(out, NULL,
                      streq(out->argv.data[i - 1], flag) ? word : list_value(LIST(word), flag));
        }
    }
    return found;
}

/* No file is believed that the sandbox could have written. */
static char *read_file(const Expanded *out, Filler *filler, const char *name) {
    Filler own = *filler;
    AUTO_FREE char *path = template_path(&own, name, IGNORE_ERROR);
    const char *workspace = filler->variables->workspace;
    if (!path || (workspace[0] && path_within(path, workspace)))
        return NULL;
    VEC_EACH (folder, &out->write)
        if (path_within(path, *folder))
            return NULL;
    return template_file(&own, name, IGNORE_ERROR);
}

static void cut_comment(char *line) {
    for (char *at = line; *at; at++)
        if (strchr("#;", *at) && (at == line || isblank((unsigned char)at[-1])))
            *at = '\0';
}

/* The `key = value` lines of an INI or TOML file, as KEY=VALUE. A section starts with "". A URL on
 * a line of its own continues the value before it. */
static void read_settings(const Expanded *out, Filler *filler, List names, Strings *settings) {
    LIST_EACH (name, names) {
        AUTO_FREE char *text = read_file(out, filler, name);
        strings_add(settings, "");
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
            cut_comment(line);
            if (line[strspn(line, " \t")] == '[')
                strings_add(settings, "");
            line = trim(line);
            char **last = &settings->data[settings->count - 1];
            if (**last && (starts_with(line, "http://") || starts_with(line, "https://"))) {
                AUTO_FREE char *shorter = *last;
                *last = xprintf("%s %s", shorter, line);
                continue;
            }
            /* Within a TOML list that has no spaces. */
            for (char *at = line; (at = strchr(at, ',')); at++)
                if (strchr("\"'", at[-1]) && at[1] == at[-1])
                    *at = ' ';
            char *key = trim(strsep(&line, "="));
            if (line)
                strings_add_owned(settings, xprintf("%s=%s", key, trim(line)));
        }
    }
}

static const char *last_value(const Strings *settings, const char *key) {
    const char *value = NULL;
    VEC_EACH (setting, settings)
        value = list_value(LIST(*setting), key) ?: value;
    return value;
}

static const char *variable_or(const Expanded *out, const Filler *filler, List names,
                               const char *otherwise) {
    return variable(out, filler, names) ?: otherwise;
}

static void adopt_ca(Expanded *out, Filler *filler, List variables, const char *file) {
    AUTO_FREE char *path = file && (file[0] == '/' || file[0] == '~')
                               ? template_path(filler, file, IGNORE_ERROR)
                               : NULL;
    if (path && !variable(out, filler, variables))
        strings_add_owned(&out->cas, xprintf("%s=%s", variables[0], path));
}

/* npm fills in ${NAME}. Once the host is known, what is left to fill in may be a token. */
static void adopt_npm(Expanded *out, Filler *filler, const char *name, const char *url) {
    if (adopt(out, name, url))
        return;
    SCOPED(Strings) ignored = {0};
    Filler plain = {filler->variables, filler->global, &ignored};
    AUTO_FREE char *filled = template_text(&plain, url, IGNORE_ERROR);
    adopt(out, name, filled);
}

static void add_npm(Expanded *out, Filler *filler) {
    const char *global = variable_or(
        out, filler, LIST("npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG"), "/etc/npmrc");
    const char *own = variable_or(
        out, filler, LIST("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), "~/.npmrc");
    SCOPED(Strings) settings = {0};
    read_settings(out, filler, LIST("/usr/etc/npmrc", "/usr/local/etc/npmrc", global, own),
                  &settings);
    const char *url = variable_or(out, filler, LIST("npm_config_registry", "NPM_CONFIG_REGISTRY"),
                                  last_value(&settings, "registry"));
    if (!adopt_arguments(out, LIST("--registry"))) {
        if (url && *url)
            adopt_npm(out, filler, "npm_config_registry", url);
        else
            allow(out, POSTERN_NPM_REGISTRY);
    }
    VEC_EACH (setting, &settings) {
        AUTO_FREE char *key = str_dup((Str){*setting, strcspn(*setting, "=")});
        AUTO_FREE char *name = xprintf("npm_config_%s", key);
        if (key[0] == '@' && strstr(key, ":registry"))
            adopt_npm(out, filler, name, last_value(&settings, key));
    }
    adopt_ca(out, filler, LIST("npm_config_cafile", "NPM_CONFIG_CAFILE"),
             last_value(&settings, "cafile"));
}

/* Returns the URL of uv's [[index]] that is marked as the default, and adds the others' to `rest`.
 */
static const char *find_indexes(const Strings *settings, Buf *rest) {
    const char *marked = NULL, *url = NULL;
    bool is_default = false;
    for (size_t i = 0; i < settings->count; i++) {
        url = starts_with(settings->data[i], "url=") ? settings->data[i] + strlen("url=") : url;
        is_default |= streq(settings->data[i], "default=true");
        if (i + 1 < settings->count && settings->data[i + 1][0])
            continue;
        if (url && !is_default)
            buf_printf(rest, " %s", url);
        else if (!marked)
            marked = url;
        url = NULL;
        is_default = false;
    }
    return marked;
}

/* pip takes either spelling of a key. */
static const char *pip_value(const Strings *settings, const char *key) {
    AUTO_FREE char *other = xstrdup(key);
    for (char *dash = other; (dash = strchr(dash, '-'));)
        *dash = '_';
    return last_value(settings, key) ?: last_value(settings, other);
}

static void add_python(Expanded *out, Filler *filler) {
    SCOPED(Strings) pip = {0};
    SCOPED(Strings) uv = {0};
    const char *folder = variable_or(out, filler, LIST("XDG_CONFIG_HOME"), "~/.config");
    AUTO_FREE char *pip_file = xprintf("%s/pip/pip.conf", folder);
    AUTO_FREE char *uv_file = xprintf("%s/uv/uv.toml", folder);
    read_settings(out, filler,
                  LIST("/etc/pip.conf", "~/.pip/pip.conf", pip_file,
                       variable(out, filler, LIST("PIP_CONFIG_FILE"))),
                  &pip);
    read_settings(
        out, filler,
        LIST(variable_or(out, filler, LIST("UV_CONFIG_FILE"), uv_file), "/etc/uv/uv.toml"), &uv);
    const char *for_pip =
        variable_or(out, filler, LIST("PIP_INDEX_URL"), pip_value(&pip, "index-url"));
    const char *for_uv = variable_or(out, filler, LIST("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
                                     list_value(strings_list(&uv), "index-url"));
    SCOPED(Buf) indexes = {0};
    const char *marked = find_indexes(&uv, &indexes);
    for_uv = for_uv ? for_uv : marked;
    /* One that only pip or only uv was told of serves both. */
    bool found = adopt(out, "PIP_INDEX_URL", for_pip ? for_pip : for_uv);
    found |= adopt(out, "UV_DEFAULT_INDEX", for_uv ? for_uv : for_pip);
    if (!adopt_arguments(out, LIST("--default-index", "--index-url", "-i")) && !found)
        allow(out, POSTERN_PYTHON_INDEX);

    adopt_arguments(out, LIST("--index", "--extra-index-url"));
    LIST_EACH (name, LIST("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"))
        adopt(out, name, variable(out, filler, LIST(name)));
    adopt(out, "PIP_EXTRA_INDEX_URL", pip_value(&pip, "extra-index-url"));
    adopt(out, "UV_EXTRA_INDEX_URL", list_value(strings_list(&uv), "extra-index-url"));
    adopt(out, "UV_INDEX", indexes.data);
    adopt_ca(out, filler, LIST("PIP_CERT"), pip_value(&pip, "cert"));
}

/* The public index keeps its files on another host. Cargo reads the user's file by itself. */
static void add_cargo(Expanded *out, Filler *filler) {
    SCOPED(Strings) settings = {0};
    AUTO_FREE char *file =
        xprintf("%s/config.toml", variable_or(out, filler, LIST("CARGO_HOME"), "~/.cargo"));
    read_settings(out, filler, LIST(file), &settings);
    VEC_EACH (setting, &settings)
        LIST_EACH (start, LIST("registry=sparse+", "index=sparse+"))
            if (starts_with(*setting, start))
                allow_host(out, *setting + strlen(start));
    if (last_value(&settings, "replace-with"))
        return;
    allow_host(out, POSTERN_CARGO_INDEX);
    allow_host(out, POSTERN_CARGO_FILES);
}

/* Go asks its proxy for checksums, and goes to their database only if that has none. */
static void add_go(Expanded *out, Filler *filler) {
    SCOPED(Strings) settings = {0};
    AUTO_FREE char *file =
        xprintf("%s/go/env", variable_or(out, filler, LIST("XDG_CONFIG_HOME"), "~/.config"));
    read_settings(out, filler, LIST(file), &settings);
    AUTO_FREE char *proxies = xstrdup(variable_or(
        out, filler, LIST("GOPROXY"), last_value(&settings, "GOPROXY") ?: POSTERN_GO_PROXY));
    const char *sums = variable_or(out, filler, LIST("GOSUMDB"), last_value(&settings, "GOSUMDB"));
    for (char *rest = proxies, *url; (url = strsep(&rest, ",|"));)
        allow_host(out, url);
    if (!sums)
        allow_host(out, POSTERN_GO_SUMS);
}

void registries_add(Expanded *out, Filler *filler, unsigned kinds) {
    if (kinds & REGISTRY_NPM)
        add_npm(out, filler);
    if (kinds & REGISTRY_PYTHON)
        add_python(out, filler);
    if (kinds & REGISTRY_CARGO)
        add_cargo(out, filler);
    if (kinds & REGISTRY_GO)
        add_go(out, filler);
}
