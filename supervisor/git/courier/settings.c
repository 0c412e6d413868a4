/* The user's git settings and the repository's, as git itself lists them. */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_CONFIG_BYTES MIB
#define TOKEN_HEADER "Authorization:"

/* clang-format off */
/* All that has to do with reaching a remote. */
static const List user_sections = LIST(
    "credential.", "http.", "url.", "ssh.", "core.sshcommand", "core.askpass", "postern.");
/* clang-format on */

void git_settings_clear(GitSettings *settings) {
    strings_clear(&settings->keys);
    strings_clear(&settings->values);
}

const char *git_settings_get(const GitSettings *settings, const char *key) {
    for (size_t i = settings->keys.count; i-- > 0;)
        if (streq(settings->keys.data[i], key))
            return settings->values.data[i];
    return NULL;
}

char *git_key_middle(const char *key, const char *section, const char *name) {
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    if (first == last || !str_equal((Str){key, (size_t)(first - key)}, str(section)) ||
        !streq(last + 1, name))
        return NULL;
    return str_dup((Str){first + 1, (size_t)(last - first - 1)});
}

/* KEY, and a newline and the value unless it has none, which means true. */
static void add_setting(GitSettings *settings, const char *entry) {
    const char *end = strchrnul(entry, '\n');
    strings_add_owned(&settings->keys, str_dup((Str){entry, (size_t)(end - entry)}));
    strings_add(&settings->values, *end ? end + 1 : "true");
}

static bool list_fields(const Courier *courier, const ProgramSpec *spec, Strings *fields) {
    SCOPED(Buf) out = {0};
    const bool listed = courier_run(courier, spec, &out);
    for (size_t at = 0; listed && at < out.len; at += strlen(out.data + at) + 1)
        strings_add(fields, out.data + at);
    return listed;
}

bool git_settings_list(GitSettings *settings, const Courier *courier, const ProgramSpec *spec) {
    SCOPED(Strings) fields = {0};
    const bool listed = list_fields(courier, spec, &fields);
    LIST_EACH (entry, strings_list(&fields))
        add_setting(settings, entry);
    return listed;
}

static void list_text(GitSettings *settings, const Courier *courier, const Buf *text) {
    git_settings_list(
        settings, courier,
        &(ProgramSpec){LIST("git", "config", "-z", "--no-includes", "--list", "--file", "-"),
                       .confined = true, .input = buf_str(text)});
}

void git_settings_read_file(GitSettings *settings, const Courier *courier, const char *path) {
    SCOPED(Buf) text = {0};
    if (read_regular(path, MAX_CONFIG_BYTES, &text))
        list_text(settings, courier, &text);
}

/* A sandbox can swap the folder at any moment, and edit it while it is no repository. So the text
 * must be both this folder's, and what lies at the guarded path. */
GitRepository git_repository_read(const Courier *courier, const char *real_folder) {
    GitRepository repository = {xstrdup(real_folder), open_real(real_folder, O_PATH | O_DIRECTORY)};
    AUTO_FREE char *path = path_join(real_folder, "config");
    AUTO_CLOSE int file =
        openat(repository.folder, "config", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    SCOPED(Buf) text = {0};
    SCOPED(Buf) again = {0};
    if (file >= 0 && fd_read_all(file, MAX_CONFIG_BYTES, &text, IGNORE_ERROR) &&
        read_regular(path, MAX_CONFIG_BYTES, &again) && str_equal(buf_str(&text), buf_str(&again)))
        list_text(&repository.config, courier, &text);
    return repository;
}

void git_repository_clear(GitRepository *repository) {
    free(repository->path);
    close_fd(&repository->folder);
    git_settings_clear(&repository->config);
}

static bool is_for_remotes(const char *entry) {
    LIST_EACH (start, user_sections)
        if (starts_with(entry, start))
            return true;
    return false;
}

/* Git's other runs get these settings and no file, so no condition or include is looked at again.
 */
static void pass_user_settings(Courier *courier) {
    const GitSettings *user = &courier->user;
    SCOPED(Strings) old = courier->env;
    courier->env = (Strings){0};
    LIST_EACH (entry, strings_list(&old))
        if (!starts_with(entry, "GIT_CONFIG_"))
            strings_add(&courier->env, entry);
    strings_add_all(&courier->env, LIST("GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"));
    size_t count = 0;
    for (size_t i = 0; i < user->keys.count; i++) {
        if (starts_with(user->keys.data[i],
                        "url.")) /* each URL is rewritten once, by the courier */
            continue;
        strings_add_owned(&courier->env,
                          xprintf("GIT_CONFIG_KEY_%zu=%s", count, user->keys.data[i]));
        strings_add_owned(&courier->env,
                          xprintf("GIT_CONFIG_VALUE_%zu=%s", count++, user->values.data[i]));
    }
    strings_add_owned(&courier->env, xprintf("GIT_CONFIG_COUNT=%zu", count));
}

bool git_key_is_extra_header(const char *key) {
    return starts_with(key, "http.") && streq(strrchr(key, '.'), ".extraheader");
}

/* A CI service puts the job's token there, and the sandbox can read it anyway. Any other header
 * could steer a request that has the user's login, and a line break could add one. The key becomes
 * part of a `git -c`, where "=" would end it. */
static bool is_token(const char *key, const char *value) {
    return git_key_is_extra_header(key) && !strchr(key, '=') && is_visible(value) &&
           strncasecmp(value, TOKEN_HEADER, strlen(TOKEN_HEADER)) == 0;
}

static void take_tokens(Courier *courier) {
    const GitSettings *config = &courier->repository.config;
    for (size_t i = 0; i < config->keys.count; i++) {
        if (!is_token(config->keys.data[i], config->values.data[i]))
            continue;
        strings_add(&courier->user.keys, config->keys.data[i]);
        strings_add(&courier->user.values, config->values.data[i]);
    }
}

/* Git is told the repository only so that the user's includeIf conditions hold as they do outside.
 * A file that the sandbox can write may include any other, so what follows it is not believed. */
bool courier_read_settings(Courier *courier, Error *error) {
    SCOPED(Strings) env = {0};
    SCOPED(Strings) fields = {0};
    strings_add_owned(&env, xprintf("GIT_DIR=%s", courier->git_folder));
    LIST_EACH (entry, strings_list(&courier->env))
        if (starts_with(entry, "GIT_CONFIG_") || starts_with(entry, "XDG_CONFIG_HOME="))
            strings_add(&env, entry);
    const ProgramSpec spec = {
        LIST("git", "config", "-z", "--list", "--show-scope", "--show-origin"), strings_list(&env),
        .confined = true};
    if (!list_fields(courier, &spec, &fields)) {
        char said[512] = "";
        const ssize_t length = pread(courier->said, said, sizeof(said) - 1, 0);
        return error_set(error, "cannot read your git settings outside the sandbox: %s",
                         length > 0 ? said : "git failed");
    }
    bool believed = true;
    for (size_t i = 0; i + 2 < fields.count; i += 3) {
        const char *scope = fields.data[i], *origin = fields.data[i + 1],
                   *entry = fields.data[i + 2];
        const char *file = starts_with(origin, "file:") ? origin + strlen("file:") : NULL;
        const char *value = strchrnul(entry, '\n');
        if (!list_has(LIST("system", "global", "command"), scope))
            continue;
        if (file && courier_is_exposed(courier, file))
            believed &= !starts_with(entry, "include");
        else if (believed && is_for_remotes(entry) &&
                 !courier_names_exposed(courier, value + !!*value))
            add_setting(&courier->user, entry);
    }
    courier->repository = git_repository_read(courier, courier->git_folder);
    take_tokens(courier);
    pass_user_settings(courier);
    return true;
}
