#include "supervisor/launcher/plan/gitconfig.h"

#include "protocol/base/file.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#define MAX_CONFIG_BYTES (256 * KIB)
#define MAX_INCLUDES 16

/* clang-format off */
static const List inert_keys = LIST(
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.ignorecase", "core.symlinks", "core.autocrlf", "extensions.objectformat",
    "extensions.refstorage", "user.name", "user.email", "remote.url", "remote.fetch",
    "branch.remote", "branch.merge", "commit.gpgsign", "init.defaultbranch", "pull.rebase");
/* clang-format on */

/* Reads the plain form that git itself writes. Any other line sets `odd`, and is skipped. */
typedef struct GitConfigReader {
    Buf text;
    char *rest;
    const char *section, *subsection, *value;
    char key[128]; /* "section.name", in lower case */
    bool odd;
} GitConfigReader;

static void reader_clear(GitConfigReader *reader) {
    buf_clear(&reader->text);
}
DEFINE_SCOPED(GitConfigReader, reader_clear)

static bool reader_open(GitConfigReader *reader, const char *real_path) {
    if (!read_regular(real_path, MAX_CONFIG_BYTES, &reader->text))
        return false;
    reader->rest = reader->text.data;
    reader->section = reader->subsection = "";
    reader->odd = strlen(buf_text(&reader->text)) != reader->text.len;
    return true;
}

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t end = strlen(text); end && strchr(" \t\r", text[end - 1]);)
        text[--end] = '\0';
    return text;
}

static char *unquote(char *text) {
    size_t length = strlen(text);
    if (length < 2 || text[0] != '"' || text[length - 1] != '"')
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static void reader_header(GitConfigReader *reader, char *line) {
    char *end = strchr(line, ']');
    reader->odd |= !end || end[1];
    if (end)
        *end = '\0';
    reader->section = strsep(&line, " ");
    reader->subsection = line ? unquote(trim(line)) : "";
}

static bool reader_next(GitConfigReader *reader) {
    for (char *line; (line = strsep(&reader->rest, "\n"));) {
        line = trim(line);
        if (!*line || *line == '#' || *line == ';')
            continue;
        if (strpbrk(line, "\\\r") || (*line != '[' && !strchr(line, '='))) {
            reader->odd = true;
        } else if (*line == '[') {
            reader_header(reader, line + 1);
        } else {
            const char *name = trim(strsep(&line, "="));
            snprintf(reader->key, sizeof(reader->key), "%s.%s", reader->section, name);
            for (char *at = reader->key; *at; at++)
                *at = (char)tolower((unsigned char)*at);
            reader->value = trim(line);
            return true;
        }
    }
    return false;
}

static bool is_module_folder(const GitConfigReader *reader, const char *module) {
    const char *top = "../../../";
    return module && module[0] != '.' && streq(reader->key, "core.worktree") &&
           starts_with(reader->value, top) && streq(reader->value + strlen(top), module);
}

bool gitconfig_is_inert(const char *path, const char *module) {
    SCOPED(GitConfigReader) reader = {0};
    if (!reader_open(&reader, path))
        return false;
    while (reader_next(&reader))
        if ((!list_has(inert_keys, reader.key) && !is_module_folder(&reader, module)) ||
            strstr(reader.value, "::")) /* a remote helper */
            return false;
    return !reader.odd;
}

static char *expand(const Plan *plan, const char *folder, const char *path) {
    return starts_with(path, "~/") ? path_join(plan->user_home, path + 2) : path_join(folder, path);
}

static bool is_included(const Plan *plan, const GitConfigReader *reader, const char *git_folder) {
    if (!streq(reader->key, "includeif.path") || !starts_with(reader->subsection, "gitdir:"))
        return streq(reader->key, "include.path");
    AUTO_FREE char *place = expand(plan, "*", reader->subsection + strlen("gitdir:"));
    AUTO_FREE char *pattern = xprintf("%s%s", place, path_ends_with(place, "/") ? "*" : "");
    return fnmatch(pattern, git_folder, 0) == 0;
}

/* The sandbox gets to see this file, so no run may have chosen it. */
static void read_ignores(Plan *plan, const char *path) {
    SCOPED(Trace) trace = {0};
    buf_clear(&plan->ignores);
    reach_as_account(plan->launch);
    if (!plan_trace(plan, path, &trace) || plan_writable(plan, trace.path) ||
        !read_regular(trace.path, MAX_CONFIG_BYTES, &plan->ignores))
        buf_clear(&plan->ignores);
    reach_as_caller(plan->launch);
}

/* A file is `believed` if no sandbox can write it, or any file that led to it. */
static void read_user(Plan *plan, const char *path, const char *git_folder, bool believed,
                      int *files_left) {
    SCOPED(GitConfigReader) reader = {0};
    SCOPED(Trace) trace = {0};
    AUTO_FREE char *folder = path_parent(path);
    believed &= plan_trace(plan, path, &trace) && !plan_writable(plan, trace.path);
    if (!trace.path || trace.problem || --*files_left < 0 || !reader_open(&reader, trace.path))
        return;
    while (reader_next(&reader)) {
        AUTO_FREE char *value = xstrdup(reader.value);
        AUTO_FREE char *named = expand(plan, folder, unquote(value));
        if (list_has(LIST("user.name", "user.email"), reader.key))
            buf_printf(&plan->identity, "\t%s = %s\n", reader.key + strlen("user."), reader.value);
        else if (believed && streq(reader.key, "core.excludesfile"))
            read_ignores(plan, named);
        else if (is_included(plan, &reader, git_folder))
            read_user(plan, named, git_folder, believed, files_left);
    }
}

void gitconfig_read_user(Plan *plan, const char *git_folder) {
    AUTO_FREE char *usual_ignores = path_join(plan->user_home, ".config/git/ignore");
    int files_left = MAX_INCLUDES;
    read_ignores(plan, usual_ignores);
    LIST_EACH (file, LIST(".config/git/config", ".gitconfig")) {
        AUTO_FREE char *path = path_join(plan->user_home, file);
        read_user(plan, path, git_folder, true, &files_left);
    }
}

/* Ignores and attributes quote differently; "?" means the same in both. */
static void put_pattern(Buf *out, const char *path, const char *ending) {
    for (const char *at = path; *at; at++)
        buf_putc(out, (unsigned char)*at <= ' ' || strchr("\\\"*[", *at) ? '?' : *at);
    buf_puts(out, ending);
}

bool gitconfig_write(const Plan *plan, const char *folder, Error *error) {
    const char *top = plan->repository;
    SCOPED(Buf) config = {0};
    SCOPED(Buf) ignores = {0};
    SCOPED(Buf) attributes = {0};
    if (plan->ignores.len)
        buf_printf(&ignores, "%s\n", buf_text(&plan->ignores));
    LIST_EACH (path, strings_list(&plan->hidden))
        if (top && path_within(path, top)) {
            put_pattern(&ignores, path + strlen(top), "\n");
            put_pattern(&attributes, path + strlen(top), " filter=postern-masked -diff\n");
        }
    if (plan_shows(plan, "/etc/gitconfig"))
        buf_puts(&config, "[include]\n\tpath = /etc/gitconfig\n");
    buf_printf(&config, "[credential]\n\thelper =\n[user]\n%s", buf_text(&plan->identity));
    /* A masked file looks empty. An untracked one is ignored, and a tracked one is staged as what
     * the index already has. */
    if (ignores.len)
        buf_printf(&config,
                   "[core]\n\texcludesFile = %s/gitignore\n\tattributesFile = %s/gitattributes\n"
                   "[filter \"postern-masked\"]\n\tclean = git cat-file blob :%%f\n"
                   "\tsmudge = cat\n\trequired = true\n",
                   folder, folder);
    return file_create(folder, "gitconfig", buf_str(&config), 0444, error) &&
           (!ignores.len ||
            (file_create(folder, "gitignore", buf_str(&ignores), 0444, error) &&
             file_create(folder, "gitattributes", buf_str(&attributes), 0444, error)));
}
