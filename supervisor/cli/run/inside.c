/* The first program in an agent's sandbox. See inside_main() in profile.h. */
#include "protocol/config/source.h"
#include "protocol/ipc/control.h"
#include "protocol/runtime/file.h"
#include "protocol/runtime/log.h"
#include "supervisor/cli/hook/settings.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/run/profile.h"
#include "supervisor/cli/run/toml.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_SETTINGS_BYTES (32 * MIB)
#define EXIT_CANNOT_RUN 126

/* By a rename, since another run may be reading it. */
static bool save(const char *path, Str text, Error *error) {
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *fresh = xprintf("%s.XXXXXX", path);
    if (!folder_make(folder, error))
        return false;
    AUTO_CLOSE int fd = mkostemp(fresh, O_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, text, error) || rename(fresh, path) < 0)
        return error_errno(error, "cannot write %s", path);
    return !starts_with(text.at ?: "", "#!") || fchmod(fd, 0700) == 0;
}

static bool holds(const Json *list, const Json *value) {
    JSON_EACH (item, list)
        if (json_equal(item, value))
            return true;
    return false;
}

static void put_joined(Buf *out, const Json *base, const Json *over) {
    buf_putc(out, '[');
    JSON_EACH (item, over) {
        json_put_comma(out);
        json_put_compact(out, item);
    }
    JSON_EACH (item, base) {
        if (holds(over, item))
            continue;
        json_put_comma(out);
        json_put_compact(out, item);
    }
    buf_putc(out, ']');
}

/* Objects merge and lists join, but what is Postern's own entry is replaced whole. */
static void put_merged(Buf *out, const Json *base, const Json *over) {
    SCOPED(Strings) names = {0};
    buf_putc(out, '{');
    JSON_EACH_MEMBER (key, value, over)
        strings_add_owned(&names, json_cstring(key));
    json_add_members(out, base, strings_list(&names));
    LIST_EACH (name, strings_list(&names)) {
        const Json *value = json_get(over, name);
        const Json *old = list_has(LIST("postern", "hooks"), name) ? NULL : json_get(base, name);
        json_put_key(out, name);
        if (json_is(value, JSON_OBJECT))
            put_merged(out, old, value);
        else if (json_is(value, JSON_ARRAY))
            put_joined(out, old, value);
        else
            json_put_compact(out, value);
    }
    buf_putc(out, '}');
}

static bool set_in_json(const char *path, const Json *set, Error *error) {
    SCOPED(Buf) text = {0};
    Source source = {0};
    AUTO_FREE char *aside = xprintf("%s.broken", path);
    if (!source_load(&source, path, true, error) && rename(path, aside) == 0)
        log_line("%s; it is kept as %s", error->text, aside);
    put_merged(&text, source.root, set);
    source_clear(&source);
    buf_putc(&text, '\n');
    return save(path, buf_str(&text), error);
}

static bool set_in_toml(const char *path, const Json *set, bool unset, Error *error) {
    SCOPED(Buf) old = {0};
    SCOPED(Buf) text = {0};
    SCOPED(Strings) names = {0};
    JSON_EACH_MEMBER (key, value, set)
        strings_add_owned(&names, json_cstring(key));
    read_regular(path, MOST_SETTINGS_BYTES, &old);
    toml_put_members(&text, unset ? NULL : set);
    toml_omit(&text, buf_str(&old), strings_list(&names), false);
    return save(path, buf_str(&text), error);
}

/* Such settings need a variable, for whose value "$" stands. */
static bool set_with(const char *path, const Json *variable, const Json *set, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *name = json_cstring(variable);
    const char *value = getenv(name), *place = memmem(set->at, set->len, "\"$\"", 3);
    if (value && place) {
        buf_put(&text, (Str){set->at, (size_t)(place - set->at)});
        json_put_string(&text, str(value));
        buf_put(&text, (Str){place + 3, set->len - (size_t)(place + 3 - set->at)});
        if (!(set = json_parse(&doc, buf_str(&text), error)))
            return false;
    }
    if (path_ends_with(path, ".toml"))
        return set_in_toml(path, set, !value, error);
    return !value || set_in_json(path, set, error);
}

static bool install_file(const char *path, const Json *how, Error *error) {
    const Json *set = json_get(how, "set");
    JSON_EACH_MEMBER (variable, more, json_get(how, "setWith"))
        if (!set_with(path, variable, more, error))
            return false;
    return path_ends_with(path, ".toml") ? set_in_toml(path, set, false, error)
                                         : set_in_json(path, set, error);
}

static bool install_hooks(const char *home, const HookAgent *agent, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *command = xprintf("postern hook %s", agent->name);
    AUTO_FREE char *path = path_join(home, agent->settings_file);
    AUTO(cJSON) *hooks = hook_settings(agent, command);
    buf_puts(&text, "{\"hooks\":");
    json_put_tree(&text, hooks);
    buf_putc(&text, '}');
    const Json *set = json_parse(&doc, buf_str(&text), error);
    return set && set_in_json(path, set, error);
}

static bool install(const char *home, const Json *settings, Error *error) {
    SCOPED(Buf) scratch = {0};
    AUTO_FREE char *name = json_cstring(json_get(settings, "profile"));
    if (!name)
        return error_set(error, "they name no profile");
    JSON_EACH_MEMBER (key, text, json_get(settings, "copies")) {
        AUTO_FREE char *file = json_cstring(key);
        AUTO_FREE char *path = path_join(home, file);
        if (!path_exists(home, file) && !save(path, json_string(text, &scratch), error))
            return false;
    }
    JSON_EACH_MEMBER (key, how, json_get(agent_profile(name), "settings")) {
        AUTO_FREE char *file = json_cstring(key);
        AUTO_FREE char *path = path_join(home, file);
        if (!install_file(path, how, error))
            return false;
    }
    return !hook_agent(name) || install_hooks(home, hook_agent(name), error);
}

int inside_main(char **words) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    AUTO_FREE char *home = home_choose(&error);
    const Json *settings = home && file_read(words[0], MOST_SETTINGS_BYTES, &text, &error)
                               ? json_parse(&doc, buf_str(&text), &error)
                               : NULL;
    if (!settings || !install(home, settings, &error)) {
        error_prefix(&error, "cannot install the agent's private settings");
        return fail(&error);
    }
    execvp(words[1], words + 2);
    log_line("cannot run %s: %s. If it or its interpreter lies outside the sandbox, add that "
             "folder to the agent's sandbox.read",
             words[1], strerror(errno));
    return EXIT_CANNOT_RUN;
}
