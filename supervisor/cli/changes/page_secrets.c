#include "supervisor/cli/changes/page_secrets.h"

#include "protocol/config/trusted.h"
#include "protocol/ipc/places.h"
#include "supervisor/journal/reader.h"

#include <pwd.h>
#include <unistd.h>

static bool add_configured(Strings *patterns, const Options *options, const WorkspaceContext *ctx,
                           Error *error) {
    SCOPED(Buf) project = {0};
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    AUTO_FREE char *path = state_dir ? options_served_config(options, state_dir, error) : NULL;
    if (!path)
        return false;
    /* The system service's policy is not every user's to read. */
    const bool is_guest = state_is_system(state_dir) && geteuid() != 0;
    if (is_guest && access(path, R_OK) < 0)
        return true;
    AUTO(ConfigFile) *file = config_file_load(path, !config_path_named(options->config), error);
    if (!file || (!is_guest && !trusted_read(state_dir, ctx->workspace, &project, error)) ||
        (project.len &&
         !config_file_add_project(file, ctx->workspace, buf_str(&project), true, error)))
        return false;
    AUTO(Config) *config = config_new(file, ctx->workspace, ctx->home, error);
    if (config)
        strings_add_all(patterns, strings_list(&config->protect));
    return config;
}

Protections *page_secrets(const Options *options, Error *error) {
    AUTO_FREE char *workspace = options_workspace(options, error);
    if (!workspace)
        return NULL;
    const uid_t user = journal_user(workspace, NULL);
    const struct passwd *owner = user == geteuid() ? NULL : getpwuid(user);
    AUTO_FREE char *home = owner ? xstrdup(owner->pw_dir) : home_choose(error);
    const WorkspaceContext ctx = {.workspace = workspace, .home = home};
    Config config = {0};
    Protections *secrets = home && add_configured(&config.protect, options, &ctx, error)
                               ? protections_new(&config, &ctx)
                               : NULL;
    strings_clear(&config.protect);
    return secrets;
}
