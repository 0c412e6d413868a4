/* The first program in an agent's sandbox. See inside_main() in profile.h. */
#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/config/source.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/hook/settings.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/run/pin.h"
#include "supervisor/cli/run/profile.h"
#include "supervisor/cli/run/sign_in.h"
#include "supervisor/cli/run/toml.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SETTINGS_BYTES (32 * MIB)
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
    return !starts_with(text.data ?: "", "#!") || fchmod(fd, 0700) == 0;
}

static bool set_in_json(const char *path, const Json *set, Error *error) {
    SCOPED(Buf) text = {0};
    Source source = {0};
    AUTO_FREE char *aside = xprintf("%s.broken", path);
    if (!source_load(&source, path, true, error) && rename(path, aside) == 0)
        log_line("%s; it is kept as %s", error->text, aside);
    profile_put_merged(&text, source.root, set, LIST("postern", "hooks", "hooksConfig"));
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
    read_regular(path, MAX_SETTINGS_BYTES, &old);
    toml_put_members(&text, unset ? NULL : set);
    toml_omit(&text, buf_str(&old), strings_list(&names), false);
    return save(path, buf_str(&text), error);
}

/* Such settings need a variable, for whose value "$" stands. */
static bool set_with(const char *path, const Json *variable, const Json *set, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *name = json_cstring(variable);
    const char *value = getenv(name), *place = memmem(set->data, set->len, "\"$\"", 3);
    if (value && place) {
        buf_put(&text, (Str){set->data, (size_t)(place - set->data)});
        json_put_string(&text, str(value));
        buf_put(&text, (Str){place + 3, set->len - (size_t)(place + 3 - set->data)});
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

/* {"hooks": ...}, or NULL for an agent that has none. */
static const Json *hooks_of(JsonDoc *doc, const HookAgent *agent) {
    if (!agent || !agent->settings_file)
        return NULL;
    SCOPED(Buf) text = {0};
    AUTO_FREE char *command = xprintf("postern hook %s", agent->name);
    AUTO(cJSON) *hooks = hook_settings(agent, command);
    buf_puts(&text, "{\"hooks\":");
    json_put_tree(&text, hooks);
    buf_putc(&text, '}');
    return json_parse_copy(doc, buf_str(&text), IGNORE_ERROR);
}

/* Codex skips a hook until its config holds the hash of the hook's normal form. This also undoes
 * an earlier run's switching it off. */
static bool trust_in_codex(const char *home, const Json *hooks, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    buf_puts(&text, "{\"hooks\":{\"state\":{");
    JSON_EACH_MEMBER (event, groups, json_get(hooks, "hooks")) {
        SCOPED(Buf) form = {0};
        SCOPED(Buf) canonical = {0};
        const Json *group = json_first(groups, JSON_ARRAY);
        const char *label =
            json_string_is(event, "PreToolUse") ? "pre_tool_use" : "user_prompt_submit";
        buf_printf(&form, "{\"event_name\":\"%s\"", label);
        json_add_members(&form, group, LIST("hooks"));
        buf_puts(&form, ",\"hooks\":[{\"async\":false");
        json_add_members(&form, json_first(json_get(group, "hooks"), JSON_ARRAY), NULL);
        buf_puts(&form, "}]}");
        json_put_canonical(&canonical, json_parse(&doc, buf_str(&form), error));
        AUTO_FREE char *key = xprintf("%s/.codex/hooks.json:%s:0:0", home, label);
        json_put_comma(&text);
        json_put_string(&text, str(key));
        buf_printf(&text, ":{\"trusted_hash\":\"sha256:%s\"}", digest_of(buf_str(&canonical)).hex);
    }
    buf_puts(&text, "}}}");
    AUTO_FREE char *path = path_join(home, ".codex/config.toml");
    const Json *set = json_parse(&doc, buf_str(&text), error);
    return set && set_in_toml(path, set, false, error);
}

static bool install_hooks(const char *home, const HookAgent *agent, const Json *hooks,
                          Error *error) {
    AUTO_FREE char *path = path_join(home, agent->settings_file);
    return set_in_json(path, hooks, error) &&
           (!streq(agent->name, "codex") || trust_in_codex(home, hooks, error));
}

/* Each file is a text, or a list of lines. */
static bool save_all(const char *home, const Json *files, Error *error) {
    SCOPED(Buf) scratch = {0};
    JSON_EACH_MEMBER (key, text, files) {
        SCOPED(Buf) lines = {0};
        JSON_EACH (line, text) {
            buf_put(&lines, json_string(line, &scratch));
            buf_putc(&lines, '\n');
        }
        AUTO_FREE char *file = json_cstring(key);
        AUTO_FREE char *path = path_join(home, file);
        if (!save(path, lines.len ? buf_str(&lines) : json_string(text, &scratch), error))
            return false;
    }
    return true;
}

static bool install(const char *home, const char *name, const Json *settings, const Json *hooks,
                    Error *error) {
    SCOPED(Buf) scratch = {0};
    JSON_EACH_MEMBER (key, text, json_get(settings, "copies")) {
        AUTO_FREE char *file = json_cstring(key);
        AUTO_FREE char *path = path_join(home, file);
        if (!path_exists(home, file) && !save(path, json_string(text, &scratch), error))
            return false;
    }
    JSON_EACH_MEMBER (key, how, json_get(agent_profile(name), "settings")) {
        AUTO_FREE char *file = json_cstring(key);
        AUTO_FREE char *path = path_join(home, file);
        const Json *refusals = json_get(json_get(settings, "refusals"), file);
        if (!install_file(path, how, error) || (refusals && !set_in_json(path, refusals, error)))
            return false;
    }
    return save_all(home, json_get(settings, "recopies"), error) &&
           save_all(home, json_get(agent_profile(name), "files"), error) &&
           (!hooks || install_hooks(home, hook_agent(name), hooks, error));
}

int inside_main(char **words) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    SCOPED(JsonDoc) hooks_doc = {0};
    SCOPED(Strings) argv = {0};
    Error error;
    AUTO_FREE char *home = home_choose(&error);
    const Json *settings = home && file_read(words[0], MAX_SETTINGS_BYTES, &text, &error)
                               ? json_parse(&doc, buf_str(&text), &error)
                               : NULL;
    AUTO_FREE char *name = json_cstring(json_get(settings, "profile"));
    const Json *hooks = name ? hooks_of(&hooks_doc, hook_agent(name)) : NULL;
    if (settings && !name)
        error_set(&error, "they name no profile");
    if (!name || !install(home, name, settings, hooks, &error)) {
        error_prefix(&error, "cannot install the agent's private settings");
        return fail(&error);
    }
    if (!sign_in_check(name, (List)words + 2, json_get(settings, "providers"), &error) ||
        !pin_hook(&argv, name, (List)words + 2, home, hooks,
                  json_is_true(json_get(settings, "trustHooks")), &error)) {
        error_prefix(&error, "%s was not started", name);
        return fail(&error);
    }
    execvp(words[1], (char *const *)strings_list(&argv));
    log_line("cannot run %s: %s. If it or its interpreter lies outside the sandbox, add that "
             "folder to the agent's sandbox.read",
             words[1], strerror(errno));
    return EXIT_CANNOT_RUN;
}
