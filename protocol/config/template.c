#include "protocol/config/template.h"

#include "protocol/base/file.h"
#include "protocol/config/credentials.h"
#include "protocol/config/secrets.h"
#include "protocol/redact/redact.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MAX_NESTING 8

static bool fill(Filler *filler, const char *text, Buf *out, Error *error);

static const char *workspace_of(const Filler *filler, Error *error) {
    const char *workspace = filler->variables->workspace;
    if (filler->global)
        error_set(error, "a server with \"connectionScope\": \"global\" has no workspace for "
                         "${workspace} or a relative path; use a full path, or remove that key");
    else if (!workspace || !*workspace)
        error_set(error, "there is no workspace for ${workspace} or a relative path");
    else
        return workspace;
    return NULL;
}

static bool put(Filler *filler, Str text, Buf *out, Error *error) {
    filler->bytes += text.len;
    if (filler->bytes > MAX_EXPANDED_BYTES)
        return error_set(error, "the values come to more than %zu bytes", MAX_EXPANDED_BYTES);
    buf_put(out, text);
    return true;
}

static bool put_home(Filler *filler, Buf *out, Error *error) {
    const char *home = filler->variables->home;
    return home && *home ? put(filler, str(home), out, error)
                         : error_set(error, "this user has no home folder for ~");
}

static bool put_file(Filler *filler, const char *path, Buf *out, Error *error) {
    AUTO_FREE char *text = template_file(filler, path, error);
    if (!text)
        return false;
    for (size_t len = strlen(text); len > 0 && strchr(" \t\r\n", text[len - 1]);)
        text[--len] = '\0';
    secrets_from_header(filler->secrets, text);
    secrets_from_url(filler->secrets, text);
    credentials_add(filler->credentials, text);
    return put(filler, str(text), out, error);
}

/* `inside` is NAME or NAME:-DEFAULT. */
static bool put_variable(Filler *filler, const char *inside, Buf *out, Error *error) {
    size_t len = strspn(inside, NAME_CHARACTERS);
    const char *otherwise = starts_with(inside + len, ":-") ? inside + len + 2 : NULL;
    /* The text is not quoted: it may be a password that happens to look like a variable. */
    if (len == 0 || (inside[len] && !otherwise))
        return error_set(error, "a ${...} is none of ${NAME}, ${env:NAME}, ${NAME:-default} and "
                                "${file:PATH}; write $${ for a plain ${");
    AUTO_FREE char *name = str_dup((Str){inside, len});
    const char *value = list_value(filler->variables->environment, name);
    if (otherwise && (!value || !*value))
        return fill(filler, otherwise, out, error);
    if (!value && filler->variables->service && !filler->variables->for_connector)
        return error_set(error,
                         "the system service gives the variable %s to no program that runs as a "
                         "user; use ${file:PATH}, with a file that the user may read",
                         name);
    if (!value)
        return error_set(error,
                         "the variable %s is not set; set it where Postern is started, or give a "
                         "default as in ${%s:-value}",
                         name, name);
    secrets_from_variable(filler->secrets, name, value);
    if (name_looks_secret(str(name)))
        credentials_from_setting(filler->credentials, name, value);
    return put(filler, str(value), out, error);
}

static bool put_reference(Filler *filler, const char *inside, Buf *out, Error *error) {
    bool last_name = streq(inside, "workspaceFolderBasename");
    if (last_name || list_has(LIST("workspace", "workspaceFolder", "workspaceRoot"), inside)) {
        const char *workspace = workspace_of(filler, error);
        return workspace &&
               put(filler, str(last_name ? basename(workspace) : workspace), out, error);
    }
    if (streq(inside, "userHome"))
        return put_home(filler, out, error);
    if (streq(inside, "pathSeparator") || streq(inside, "/"))
        return put(filler, str("/"), out, error);
    if (starts_with(inside, "file:"))
        return put_file(filler, inside + strlen("file:"), out, error);
    LIST_EACH (kind, LIST("input:", "command:", "config:"))
        if (starts_with(inside, kind) && inside[strlen(kind)] != '-')
            return error_set(
                error, "only an editor can fill in ${%.80s}; use ${NAME} or ${file:PATH}", inside);
    bool prefixed = starts_with(inside, "env:") && !starts_with(inside, "env:-");
    return put_variable(filler, inside + (prefixed ? strlen("env:") : 0), out, error);
}

/* The brace that closes the ${ at `at`. */
static const char *find_close(const char *at, Error *error) {
    for (int depth = 0; *at; at++) {
        if (*at == '{' && ++depth > MAX_NESTING) {
            error_set(error, "a ${...} is nested deeper than %d levels", MAX_NESTING);
            return NULL;
        }
        if (*at == '}' && --depth == 0)
            return at;
    }
    error_set(error, "a ${ has no closing }; write $${ for a plain ${");
    return NULL;
}

/* What a variable or file holds is never expanded again. */
static bool fill(Filler *filler, const char *text, Buf *out, Error *error) {
    bool in_home = path_is_in_home(text);
    if (in_home && !put_home(filler, out, error))
        return false;
    text += in_home;
    for (const char *open; (open = strstr(text, "${"));) {
        if (!put(filler, (Str){text, (size_t)(open - text)}, out, error))
            return false;
        if (open > text && open[-1] == '$') {
            text = open + 1;
            continue;
        }
        const char *close = find_close(open, error);
        if (!close)
            return false;
        AUTO_FREE char *inside = str_dup((Str){open + 2, (size_t)(close - open - 2)});
        if (!put_reference(filler, inside, out, error))
            return false;
        text = close + 1;
    }
    return put(filler, str(text), out, error);
}

char *template_text(Filler *filler, const char *text, Error *error) {
    SCOPED(Buf) out = {0};
    return fill(filler, text, &out, error) ? buf_take(&out) : NULL;
}

char *template_fill(Filler *filler, const Json *value, Error *error) {
    AUTO_FREE char *text =
        value->type == JSON_STRING ? json_cstring(value) : str_dup(json_raw(value));
    return template_text(filler, text, error);
}

/* Takes the names in turn as the kernel would, and carries on by spelling where one is missing.
 * `*escaped` is set if a link that lies in the workspace leads out of it. */
static char *resolve(const char *path, const char *workspace, bool *escaped) {
    AUTO_FREE char *copy = xstrdup(path);
    char *reached = xstrdup("/");
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        if (!*name || streq(name, "."))
            continue;
        if (streq(name, "..")) {
            char *slash = strrchr(reached, '/');
            slash[slash == reached] = '\0';
            continue;
        }
        AUTO_FREE char *parent = reached;
        AUTO_FREE char *next = xprintf("%s/%s", streq(parent, "/") ? "" : parent, name);
        struct stat entry;
        bool link = lstat(next, &entry) == 0 && S_ISLNK(entry.st_mode);
        char *real = link ? realpath(next, NULL) : NULL;
        if (link && workspace && *workspace && path_within(parent, workspace))
            *escaped |= !real || !path_within(real, workspace);
        reached = real ? real : steal(&next);
    }
    return reached;
}

/* Absolute, with its links not yet followed. */
static char *spell_path(Filler *filler, const char *text, Error *error) {
    SCOPED(Buf) filled = {0};
    if (!fill(filler, text, &filled, error))
        return NULL;
    /* Or an unset variable would grant the whole workspace. */
    if (filled.len == 0 || filled.len >= PATH_MAX) {
        error_set(error, "the path is %s", filled.len ? "too long" : "empty");
        return NULL;
    }
    const char *start = filled.data[0] == '/' ? "" : workspace_of(filler, error);
    return start ? xprintf("%s%s%s", start, *start ? "/" : "", filled.data) : NULL;
}

static char *follow_path(const Variables *variables, const char *spelt, const char *text,
                         Error *error) {
    bool escaped = false;
    AUTO_FREE char *path = resolve(spelt, variables->workspace, &escaped);
    if (!escaped)
        return steal(&path);
    /* An agent can make such a link, and would choose what is granted or read. */
    error_set(error, "%s goes through a link that leads out of the workspace; name its target",
              text);
    return NULL;
}

char *template_path(Filler *filler, const char *text, Error *error) {
    AUTO_FREE char *spelt = spell_path(filler, text, error);
    return spelt ? follow_path(filler->variables, spelt, text, error) : NULL;
}

static bool read_text(const char *path, bool exact, size_t max, Buf *out, Error *error) {
    struct stat status;
    struct statfs system;
    /* Looked at before it is opened, since opening a device or a FIFO can act or block. */
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW);
    if (handle < 0 || fstat(handle, &status) < 0 || fstatfs(handle, &system) < 0)
        return error_errno(error, "cannot open it");
    AUTO_FREE char *opened = exact ? fd_path(handle) : NULL;
    if (exact && (!opened || !streq(opened, path)))
        return error_set(error, "it was moved while it was opened");
    /* /proc would give this process's own memory and descriptors. */
    if (!S_ISREG(status.st_mode) || system.f_type == PROC_SUPER_MAGIC)
        return error_set(error, "not a regular file");
    AUTO_FREE char *same_file = xprintf("/proc/self/fd/%d", handle);
    AUTO_CLOSE int fd = open(same_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_errno(error, "cannot open it");
    if (!fd_read_all(fd, max, out, error))
        return false;
    return strlen(buf_text(out)) == out->len ||
           error_set(error, "it holds a NUL; save it as UTF-8 text");
}

/* True if nobody but root can have chosen which file this is. */
static bool is_fixed_by_root(const char *text) {
    AUTO_FREE char *path = text[0] == '/' && !strstr(text, "${") ? realpath(text, NULL) : NULL;
    if (!path || !streq(path, text))
        return false;
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        struct stat status;
        if (lstat(path, &status) < 0 || status.st_uid != 0 ||
            ((status.st_mode & 022) && !(S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX))))
            return false;
    }
    return true;
}

Strings *template_files_with_text(void) {
    static Strings paths;
    return &paths;
}

static bool check_not_emptied(const char *path, const Buf *content, Error *error) {
    if (strspn(buf_text(content), " \t\r\n\xef\xbb\xbf") < content->len)
        strings_add_once(template_files_with_text(), path);
    else if (list_has(strings_list(template_files_with_text()), path))
        return error_set(error,
                         "it had text, and now is empty; if that is meant, run `postern stop`");
    return true;
}

bool template_read(const Variables *variables, const char *spelt, const char *text, size_t max,
                   Buf *out, Error *error) {
    AUTO_FREE char *path = follow_path(variables, spelt, text, error);
    return path && ((read_text(path, variables->service != NULL, max, out, error) &&
                     check_not_emptied(path, out, error)) ||
                    error_prefix(error, "%s", text));
}

/* On the system service only a connector may have the administrator's files. */
static bool read_as_allowed(Filler *filler, const char *text, size_t max, Buf *out, Error *error) {
    const Variables *variables = filler->variables;
    AUTO_FREE char *spelt = spell_path(filler, text, error);
    if (!spelt)
        return false;
    return variables->read_as_user && !(variables->for_connector && is_fixed_by_root(text))
               ? variables->read_as_user(variables, spelt, text, max, out, error)
               : template_read(variables, spelt, text, max, out, error);
}

char *template_file(Filler *filler, const char *text, Error *error) {
    return template_large_file(filler, text, MAX_VALUE_FILE_BYTES, error);
}

char *template_large_file(Filler *filler, const char *text, size_t max, Error *error) {
    SCOPED(Buf) content = {0};
    if (!read_as_allowed(filler, text, max, &content, error))
        return NULL;
    if (starts_with(buf_text(&content), "\xef\xbb\xbf"))
        buf_consume(&content, 3);
    return buf_take(&content);
}
