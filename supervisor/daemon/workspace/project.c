#include "supervisor/daemon/workspace/project.h"

#include "protocol/config/trusted.h"
#include "supervisor/daemon/core/record.h"
#include "supervisor/daemon/workspace/settings.h"
#include "supervisor/daemon/workspace/workspace.h"

static void record(Supervisor *supervisor, const char *action, const char *user, const char *folder,
                   Str text, const char *problem) {
    SCOPED(Buf) fields = audit_fields(action);
    json_add_text(&fields, "project_sha256", text.len ? digest_of(text).hex : NULL);
    json_add_text(&fields, "problem", problem);
    audit_record(supervisor,
                 (Message_record){.event = "project", .user = user, .workspace = folder}, &fields);
}

/* `is_new`: the file, or the trust in it, has changed since the last time. */
static ConfigSettings *resolve(Workspace *workspace, const ConfigFile *file, bool is_new,
                               Error *error) {
    Supervisor *supervisor = workspace->supervisor;
    const WorkspaceContext *ctx = &workspace->ctx;
    const Str found = buf_str(&workspace->project);
    SCOPED(Buf) trusted = {0};
    if (!trusted_read(supervisor->state_dir, ctx->workspace, &trusted, error))
        return NULL;
    const bool changed = trusted.len && !str_equal(buf_str(&trusted), found);
    SettingsFor place = {ctx->workspace, ctx->home, buf_str(&trusted), changed};
    ConfigSettings *config = settings_resolve(supervisor, file, &place, error);
    AUTO_FREE char *problem = changed ? xstrdup(PROJECT_CHANGED) : NULL;
    if (!config && trusted.len && !changed && error->code == ERROR_REFUSED) {
        problem = xprintf("this project's settings are left out, but for their restrictions: %s",
                          error->text);
        place.only_restrictions = true;
        config = settings_resolve(supervisor, file, &place, error);
    }
    if (!config)
        return NULL;
    if (trusted.len && (is_new || !str_equal(str(problem), str(workspace->project_problem))))
        record(supervisor, problem ? "ignore" : "load", ctx->user, ctx->workspace, found, problem);
    workspace->project_untrusted = found.len && !trusted.len;
    free(workspace->project_problem);
    workspace->project_problem = steal(&problem);
    return config;
}

ConfigSettings *project_settings(Workspace *workspace, const ConfigFile *file, Error *error) {
    return resolve(workspace, file, !workspace->config, error);
}

static void keep_text(Workspace *workspace, Str text) {
    buf_clear(&workspace->project);
    buf_put(&workspace->project, text);
}

static void renew(Workspace *workspace) {
    Error error;
    ConfigSettings *config = resolve(workspace, workspace->supervisor->file, true, &error);
    if (config)
        workspace_reload(workspace, config);
    else
        workspace_end(workspace, error.text);
}

void project_take(Workspace *workspace, Str text) {
    if (str_equal(text, buf_str(&workspace->project)))
        return;
    keep_text(workspace, text);
    if (workspace->config)
        renew(workspace);
}

bool project_trust(Client *client, const Message_project_trust *request, Error *error) {
    Supervisor *supervisor = client->supervisor;
    if (audit_problem(supervisor))
        return error_set(error, "%s", audit_problem(supervisor));
    if (!trusted_write(supervisor->state_dir, request->workspace, request->text, error))
        return false;
    record(supervisor, request->text.len ? "trust" : "revoke", client->user, request->workspace,
           request->text, NULL);
    TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry) {
        if (workspace->ending || !streq(workspace->ctx.workspace, request->workspace))
            continue;
        if (request->text.len)
            keep_text(workspace, request->text);
        renew(workspace);
    }
    return true;
}
