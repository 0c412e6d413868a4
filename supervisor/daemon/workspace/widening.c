#include "supervisor/daemon/workspace/widening.h"

#include "protocol/config/environment.h"
#include "protocol/ipc/boundary.h"
#include "supervisor/daemon/workspace/launch.h"

static void replace(Strings *strings, List list) {
    strings_clear(strings);
    strings_add_all(strings, list);
}

bool widening_take(Ticket *ticket, const Message_command_verdict *verdict, bool first) {
    if (first)
        replace(&ticket->beyond, verdict->beyond);
    LIST_EACH (item, verdict->beyond)
        if (!list_has(strings_list(&ticket->beyond), item) || !strchr(item, '/'))
            return false;
    replace(&ticket->given_read, verdict->read);
    replace(&ticket->given_write, verdict->write);
    replace(&ticket->allowed, verdict->write);
    strings_add_all(&ticket->allowed, verdict->read);
    replace(&ticket->folder_grants, verdict->folder_grants);
    return true;
}

void widening_describe(const Ticket *ticket, Message_approval_item *item, Strings *question,
                       Strings *targets) {
    if (ticket->outside) {
        item->kind = boundary_kind_name(BOUNDARY_OUTSIDE);
        item->question = "run outside the sandbox, with all of your rights";
        item->grant = "";
    } else if (ticket->beyond.count) {
        Buf words = {0};
        boundary_put_targets(&words, strings_list(&ticket->beyond));
        buf_consume(&words, 1);
        item->kind = boundary_kind_name(BOUNDARY_PATH);
        item->question = *vec_push(question, buf_take(&words));
        VEC_EACH (wish, &ticket->beyond)
            strings_add(targets, strchr(*wish, '/'));
        item->targets = strings_list(targets);
    }
}

/* A person who approves `gh` does not mean one that a sandbox has put on the PATH. */
static char *path_beyond_reach(const char *path, const Launch *sandboxed, const char *workspace) {
    AUTO_FREE char *copy = str_dup(str(path));
    Buf kept = {0};
    buf_puts(&kept, "PATH=");
    for (char *rest = copy, *entry; (entry = strsep(&rest, ":"));)
        if (entry[0] == '/' && !path_within(entry, workspace) &&
            !path_within_any(entry, strings_list(&sandboxed->write)))
            buf_printf(&kept, "%s%s", kept.len > strlen("PATH=") ? ":" : "", entry);
    if (kept.len == strlen("PATH="))
        buf_puts(&kept, "/usr/bin:/bin");
    return buf_take(&kept);
}

/* It gets the variables of its user's session, such as SSH_AUTH_SOCK. A service user's session has
 * the supervisor's, which are not that user's to see. */
static void leave_sandbox(Launch *launch, const Session *session) {
    const Launch *usual = session->commands;
    const Workspace *workspace = session->workspace;
    List env = strings_list(&usual->env);
    launch->network = true;
    strings_add_owned(&launch->env,
                      path_beyond_reach(list_value(env, "PATH"), usual, workspace->ctx.workspace));
    if (!workspace->service_user && workspace->account.uid == workspace->identity.uid)
        VEC_EACH (setting, &session->environment)
            environment_add(&launch->env, *setting);
    LIST_EACH (setting, env)
        environment_add(&launch->env, setting);
}

Launch *widening_launch(const Ticket *ticket) {
    Launch *usual = ticket->session->commands;
    if (usual->problem ||
        !(ticket->outside || ticket->given_read.count || ticket->given_write.count))
        return launch_keep(usual);
    Launch *launch = launch_new(LAUNCH_COMMANDS, "");
    launch->sizes = usual->sizes;
    strings_add_all(&launch->argv, strings_list(&usual->argv));
    strings_add_all(&launch->fingerprints, strings_list(&usual->fingerprints));
    if (ticket->outside) {
        leave_sandbox(launch, ticket->session);
        return launch;
    }
    launch->sandbox = usual->sandbox;
    launch->network = usual->network;
    launch->asks_for_hosts = usual->asks_for_hosts;
    const struct {
        Strings *to;
        const Strings *from;
    } lists[] = {
        {&launch->env, &usual->env},
        {&launch->hosts, &usual->hosts},
        {&launch->routes, &usual->routes},
        {&launch->egress, &usual->egress},
        {&launch->proxies, &usual->proxies},
        {&launch->read, &usual->read},
        {&launch->read, &ticket->given_read},
        {&launch->write, &usual->write},
        {&launch->write, &ticket->given_write},
        {&launch->approved, &ticket->approved},
        {&launch->folder_grants, &ticket->folder_grants},
    };
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_add_all(lists[i].to, strings_list(lists[i].from));
    return launch;
}
