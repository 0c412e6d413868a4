#include "auditd/query/suggest/setting.h"

#include "protocol/base/identity.h"
#include "protocol/ipc/control.h"

#include <pwd.h>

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

bool replay_settings_load(ReplaySettings *settings, const char *config_path, bool optional,
                          Error *error) {
    AUTO(ConfigFile) *file = config_file_load(config_path, optional, error);
    SCOPED(Strings) folders = {0};
    bool has_roles = false;
    if (!file || !(settings->home = home_choose(error)))
        return false;
    strings_add(&folders, "");
    config_file_workspaces(file, settings->home, &folders);
    VEC_EACH (folder, &folders) {
        AUTO(Config) *config = config_new(file, *folder, settings->home, error);
        Buf shared = {0};
        if (!config)
            return false;
        has_roles |= config->roles.count > 0;
        config_share(config, &shared);
        free(map_put(&settings->shared, str(*folder), buf_take(&shared)));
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
