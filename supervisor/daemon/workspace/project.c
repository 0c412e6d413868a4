#include "supervisor/daemon/workspace/project.h"

#include "protocol/base/file.h"
#include "supervisor/daemon/core/record.h"
#include "supervisor/daemon/workspace/settings.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <errno.h>
#include <unistd.h>

#define TRUST_FOLDER "trusted"
#define MAX_ENTRY_BYTES (32 * KIB)

static char *entry_path(const Supervisor *supervisor, const char *folder) {
    return xprintf("%s/" TRUST_FOLDER "/%s", supervisor->state_dir, digest_of(str(folder)).hex);
}

static Buf entry_text(const char *folder, Str text) {
    Buf entry = {0};
    buf_puts(&entry, "{\"version\":1");
    json_add_text(&entry, "folder", folder);
    json_add_text(&entry, "sha256", digest_of(text).hex);
    buf_puts(&entry, "}\n");
    return entry;
}

static bool is_trusted(const Supervisor *supervisor, const char *folder, Str text) {
    AUTO_FREE char *path = entry_path(supervisor, folder);
    SCOPED(Buf) wanted = entry_text(folder, text);
    SCOPED(Buf) stored = {0};
    return read_regular(path, MAX_ENTRY_BYTES, &stored) &&
           str_equal(buf_str(&stored), buf_str(&wanted));
}

static void record(Supervisor *supervisor, const char *action, const char *user, const char *folder,
                   Str text, const char *problem) {
    SCOPED(Buf) fields = audit_fields(action);
    json_add_text(&fields, "project_sha256", text.len ? digest_of(text).hex : NULL);
    json_add_text(&fields, "problem", problem);
    audit_record(supervisor,
                 (Message_record){.event = "project", .user = user, .workspace = folder}, &fields);
}

ConfigSettings *project_settings(Workspace *workspace, const ConfigFile *file, Error *error) {
    const WorkspaceContext *ctx = &workspace->ctx;
    SettingsFor place = {ctx->workspace, ctx->home, buf_str(&workspace->project)};
    ConfigSettings *config = settings_resolve(workspace->supervisor, file, &place, error);
    if (!place.project.len || (!config && error->code != ERROR_REFUSED))
        return config;
    AUTO_FREE char *problem =
        config ? NULL : xprintf("this project's settings are left out: %s", error->text);
    if (!config)
        config = settings_resolve(workspace->supervisor, file,
                                  &(SettingsFor){ctx->workspace, ctx->home}, error);
    if (!config || str_equal(str(problem), str(workspace->project_problem)))
        return config;
    record(workspace->supervisor, problem ? "ignore" : "load", ctx->user, ctx->workspace,
           place.project, problem);
    free(workspace->project_problem);
    workspace->project_problem = steal(&problem);
    return config;
}

void project_take(Workspace *workspace, Str text) {
    Supervisor *supervisor = workspace->supervisor;
    const WorkspaceContext *ctx = &workspace->ctx;
    Error error;
    const Str trusted = text.len && is_trusted(supervisor, ctx->workspace, text) ? text : (Str){0};
    workspace->project_untrusted = text.len && !trusted.len;
    if (str_equal(trusted, buf_str(&workspace->project)))
        return;
    buf_clear(&workspace->project);
    buf_put(&workspace->project, trusted);
    free(steal(&workspace->project_problem));
    record(supervisor, trusted.len ? "load" : "ignore", ctx->user, ctx->workspace, text, NULL);
    if (!workspace->config)
        return;
    ConfigSettings *config = project_settings(workspace, supervisor->file, &error);
    if (config)
        workspace_reload(workspace, config);
    else
        workspace_end(workspace, error.text);
}

bool project_trust(Client *client, const Message_project_trust *request, Error *error) {
    Supervisor *supervisor = client->supervisor;
    AUTO_FREE char *path = entry_path(supervisor, request->workspace);
    AUTO_FREE char *folder = path_parent(path);
    SCOPED(Buf) entry = entry_text(request->workspace, request->text);
    Workspace *workspace;
    if (audit_problem(supervisor))
        return error_set(error, "%s", audit_problem(supervisor));
    if (unlink(path) < 0 && errno != ENOENT)
        return error_errno(error, "cannot remove %s", path);
    if (request->text.len && !(folder_make(folder, error) &&
                               file_create(folder, path_name(path), buf_str(&entry), 0600, error)))
        return false;
    record(supervisor, request->text.len ? "trust" : "revoke", client->user, request->workspace,
           request->text, NULL);
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        if (!workspace->ending && streq(workspace->ctx.workspace, request->workspace))
            project_take(workspace, request->text);
    return true;
}
