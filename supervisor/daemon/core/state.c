#include "supervisor/daemon/core/state.h"

#include "supervisor/daemon/core/child.h"

#include <pwd.h>

#define MAX_LOSSES 32

char *account_name(uid_t uid) {
    const struct passwd *account = getpwuid(uid);
    return account ? xstrdup(account->pw_name) : xprintf("%u", uid);
}

void supervisor_note_loss(Supervisor *supervisor, const char *loss) {
    AUTO_FREE char *brief = str_dup(str_head(str(loss), KIB));
    if (supervisor->losses.count < MAX_LOSSES &&
        !list_has(strings_list(&supervisor->losses), brief))
        strings_add(&supervisor->losses, brief);
}

void supervisor_changed(Supervisor *supervisor) {
    timer_start(supervisor->settle, 0);
}

void client_done(Client *client, bool ok, const char *text) {
    if (!client)
        return;
    client->awaits_done = false;
    link_send(client->link, done, .ok = ok, .text = text);
}

bool workspace_is_global(const Workspace *workspace) {
    return !workspace->ctx.workspace[0];
}

Link *workspace_link(const Workspace *workspace) {
    return child_link(workspace->broker);
}

const Identity *as_service_user(const Supervisor *supervisor, const Identity *identity) {
    return supervisor->system && identity->uid != 0 ? identity : NULL;
}

bool client_sees(const Client *client, const char *user) {
    return !as_service_user(client->supervisor, &client->identity) || streq(client->user, user);
}

const Config *workspace_newest_config(const Workspace *workspace) {
    return workspace->pending_config ?: workspace->config;
}

void workspace_changed(Workspace *workspace) {
    timer_start(workspace->settle, 0);
}
