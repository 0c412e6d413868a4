#include "auditd/query/suggest/setting.h"

#include "auditd/query/child.h"
#include "protocol/base/file.h"
#include "protocol/base/identity.h"
#include "protocol/ipc/control.h"

#include <pwd.h>
#include <unistd.h>

#define MAX_CACHED 256

static void free_setting(Str key UNUSED, void *value, void *context UNUSED) {
    Setting *setting = value;
    policy_free(setting->policy);
    protections_free(setting->protections);
    config_free(setting->config);
    workspace_context_clear(&setting->ctx);
}

static void forget_made(ReplaySettings *settings) {
    map_each(&settings->made, free_setting, NULL);
    map_free_values(&settings->made);
}

static void clear_strings(Str key UNUSED, void *strings, void *context UNUSED) {
    strings_clear(strings);
}

static Strings *strings_at(Map *map, const char *key) {
    if (!map_get(map, str(key)))
        map_put(map, str(key), NEW(Strings));
    return map_get(map, str(key));
}

static void load_groups(ReplaySettings *settings) {
    for (const struct passwd *account; (account = getpwent());) {
        Identity identity;
        Strings *names = strings_at(&settings->groups, account->pw_name);
        identity_of_account(&identity, account->pw_uid, account->pw_gid);
        identity_name_groups(&identity, names);
    }
    endpwent();
}

typedef struct ConfigSource {
    const char *path, *home;
    bool optional;
} ConfigSource;

/* For each workspace: its folder, and what a reviewer would be told. Each ends in a zero byte. */
static bool put_shared(const ConfigSource *source, Buf *out, Error *error) {
    AUTO(ConfigFile) *file = config_file_load(source->path, source->optional, error);
    SCOPED(Strings) folders = {0};
    if (!file)
        return false;
    strings_add(&folders, "");
    config_file_workspaces(file, source->home, &folders);
    VEC_EACH (folder, &folders) {
        AUTO(Config) *config = config_new(file, *folder, source->home, error);
        SCOPED(Buf) shared = {0};
        if (!config)
            return false;
        config_share(config, &shared);
        buf_printf(out, "%s%c%s%c", *folder, 0, buf_text(&shared), 0);
    }
    return true;
}

static int print_shared(void *source) {
    SCOPED(Buf) out = {0};
    Error error;
    bool loaded = put_shared(source, &out, &error);
    return fd_write_all(STDOUT_FILENO, loaded ? buf_str(&out) : str(error.text), &error) && loaded
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

/* A child reads the file, which may spell out the signing key. */
bool replay_settings_load(ReplaySettings *settings, const char *config_path, bool optional,
                          Error *error) {
    SCOPED(Buf) all = {0};
    bool has_roles = false;
    if (!(settings->home = home_choose(error)))
        return false;
    int status = child_collect(print_shared, &(ConfigSource){config_path, settings->home, optional},
                               &all, error);
    if (status != EXIT_SUCCESS)
        return status > 0 && error_set(error, "%s", buf_text(&all));
    for (const char *folder = buf_text(&all); folder < all.data + all.len;) {
        const char *shared = folder + strlen(folder) + 1;
        AUTO(Config) *config = config_receive(str(shared), error);
        if (!config)
            return false;
        has_roles |= config->roles.count > 0;
        free(map_put(&settings->shared, str(folder), xstrdup(shared)));
        folder = shared + strlen(shared) + 1;
    }
    if (has_roles)
        load_groups(settings);
    return true;
}

void settings_add_rules(ReplaySettings *settings, const char *workspace, List rules) {
    forget_made(settings);
    strings_add_all(strings_at(&settings->added, workspace), rules);
}

void settings_drop_rules(ReplaySettings *settings) {
    forget_made(settings);
    map_each(&settings->added, clear_strings, NULL);
    map_free_values(&settings->added);
}

void settings_clear(ReplaySettings *settings) {
    settings_drop_rules(settings);
    map_each(&settings->groups, clear_strings, NULL);
    map_free_values(&settings->groups);
    map_free_values(&settings->shared);
    free(steal(&settings->home));
}

/* That of the nearest folder at or above the workspace. */
static const char *shared_for(const ReplaySettings *settings, const char *workspace) {
    for (Str folder = str(workspace); folder.len > 0; folder.len--) {
        bool whole = !workspace[folder.len] || workspace[folder.len] == '/' || folder.len == 1;
        if (whole && map_get(&settings->shared, folder))
            return map_get(&settings->shared, folder);
    }
    return map_get(&settings->shared, str(""));
}

static void add_rules(Config *config, const Strings *rules) {
    VEC_EACH (text, rules) {
        SCOPED(JsonDoc) doc = {0};
        RuleError ignored; /* a rule that is left out allows nothing, and the replay shows that */
        const Json *source = json_parse(&doc, str(*text), &ignored.error);
        Rule *rule = source ? rule_new(source, "suggested", &ignored) : NULL;
        if (rule)
            vec_push(&config->rules, rule);
    }
}

const Setting *settings_get(ReplaySettings *settings, const char *user, const char *workspace,
                            Error *error) {
    AUTO_FREE char *key = xprintf("%s\n%s", user, workspace);
    Setting *setting = map_get(&settings->made, str(key));
    if (setting)
        return setting;
    Config *config = config_receive(str(shared_for(settings, workspace)), error);
    const Strings *groups = map_get(&settings->groups, str(user));
    const Strings *added = map_get(&settings->added, str(workspace));
    if (!config)
        return NULL;
    if (added)
        add_rules(config, added);
    if (settings->made.count == MAX_CACHED)
        forget_made(settings);
    setting = NEW(Setting);
    setting->config = config;
    workspace_context_init(&setting->ctx,
                           &(Message_configure){.workspace = workspace,
                                                .user = user,
                                                .home = settings->home,
                                                .groups = groups ? strings_list(groups) : NULL});
    setting->policy = policy_new(config, &setting->ctx);
    setting->protections = protections_new(config, &setting->ctx);
    map_put(&settings->made, str(key), setting);
    return setting;
}
