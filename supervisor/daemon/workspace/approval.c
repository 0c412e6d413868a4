#include "supervisor/daemon/workspace/approval.h"

#include "protocol/redact/redact.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/workspace/new_grant.h"

#define HOUR_MS ((uint64_t)60 * 60 * 1000)
#define APPROVAL_LIFE_MS (HOUR_MS / 4)
#define RUN_GRANT_LIFE_MS (HOUR_MS * 24 * 30)
#define SAVE_WAIT_MS 10000
/* How long a request that may grow waits for more targets, before a watcher sees it. */
#define GATHER_MS 200
#define MAX_PER_WORKSPACE 128
#define MAX_WAITERS 256

static bool is_for_run(const Client *client, const ApprovalOwner *owner) {
    return !client->own_run ||
           (streq(owner->user, client->user) && streq(owner->workspace, client->own_workspace) &&
            streq(owner->scope, client->own_run));
}

bool approvals_are_watched(const Supervisor *supervisor, const ApprovalOwner *owner) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->watching && is_approver(supervisor, &client->identity) &&
            is_for_run(client, owner))
            return true;
    return false;
}

static ApprovalOwner owner_of(const Approval *approval) {
    return (ApprovalOwner){approval->user, approval->workspace, approval->scope};
}

static bool is_watched(const Approval *approval) {
    const ApprovalOwner owner = owner_of(approval);
    return approval->eliciting || approvals_are_watched(approval->supervisor, &owner);
}

static bool is_shown_to(const Approval *approval, const Client *client) {
    const ApprovalOwner owner = owner_of(approval);
    return is_for_run(client, &owner) && (is_approver(client->supervisor, &client->identity) ||
                                          streq(approval->user, client->user));
}

static Approval *approval_find(const Supervisor *supervisor, const char *id) {
    Approval *approval;
    TAILQ_FOREACH (approval, &supervisor->approvals, entry)
        if (streq(approval->id, id))
            break;
    return approval;
}

static void approval_show(Approval *approval, Client *client) {
    approval->may_grow = false;
    link_send(client->link, approval_item, .id = approval->id, .created = approval->created,
              .workspace = approval->workspace,
              .user = approval->caller ? approval->caller : approval->user,
              .scope = approval->scope, .server = approval->server, .tool = approval->tool,
              .arguments = approval->arguments, .cwd = approval->cwd,
              .paths = strings_list(&approval->paths), .reason = approval->reason,
              .deletion = approval->deletion, .grant = approval->grant, .kind = approval->kind,
              .question = approval->question, .targets = strings_list(&approval->targets),
              .details = strings_list(&approval->details), .live = approval->waiters.count > 0);
}

/* Brings the watchers up to date. */
static void tell_watchers(Approval *approval) {
    const Announced before = approval->announced;
    Client *client;
    approval->announced = approval->state != APPROVAL_PENDING ? ANNOUNCED_NOT
                          : approval->waiters.count           ? ANNOUNCED_LIVE
                                                              : ANNOUNCED_LEFT;
    TAILQ_FOREACH (client, &approval->supervisor->clients, entry) {
        if (approval->announced == before || !client->watching || !is_shown_to(approval, client))
            continue;
        if (before == ANNOUNCED_NOT)
            approval_show(approval, client);
        else if (approval->announced == ANNOUNCED_NOT)
            link_send(client->link, approval_gone, .id = approval->id);
        else
            link_send(client->link, approval_live, approval->id, approval->waiters.count > 0);
    }
}

static void note_waiters_changed(Approval *approval) {
    if (approval->announced != ANNOUNCED_NOT)
        tell_watchers(approval);
}

/* After any update but APPROVAL_WAITING, nobody waits any longer. */
static void tell_waiters(Approval *approval, ApprovalState state) {
    VEC_EACH (waiter, &approval->waiters)
        waiter->tell(waiter, approval, state);
    if (state != APPROVAL_WAITING)
        vec_clear(&approval->waiters);
    note_waiters_changed(approval);
}

static void approval_free(Approval *approval) {
    approval->state = APPROVAL_NONE;
    tell_waiters(approval, APPROVAL_PENDING);
    TAILQ_REMOVE(&approval->supervisor->approvals, approval, entry);
    supervisor_changed(approval->supervisor);
    timer_free(approval->expiry);
    char *texts[] = {approval->user,      approval->caller,  approval->workspace, approval->scope,
                     approval->run,       approval->call_id, approval->server,    approval->tool,
                     approval->arguments, approval->cwd,     approval->reason,    approval->grant,
                     approval->approver,  approval->question};
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
    timer_free(approval->announce);
    strings_clear(&approval->targets);
    strings_clear(&approval->details);
    strings_clear(&approval->carried);
    strings_clear(&approval->paths);
    strings_clear(&approval->evidence);
    strings_clear(&approval->fingerprints);
    free(approval);
}

/* Gives it a new id. */
static void approval_open(Approval *approval) {
    char id[sizeof(approval->id)];
    do
        random_hex(id, sizeof(id));
    while (approval_find(approval->supervisor, id));
    memcpy(approval->id, id, sizeof(id));
    approval->state = APPROVAL_PENDING;
    approval->created = clock_wall_ms();
    approval->via = NULL;
    free(steal(&approval->approver));
    timer_start(approval->expiry, APPROVAL_LIFE_MS);
}

void approval_add_redacted(Buf *fields, const char *key, const Redactor *redactor, List texts) {
    SCOPED(Strings) clean = {0};
    LIST_EACH (text, texts) {
        Buf one = {0};
        redact_text(redactor, &one, str(text));
        strings_add_owned(&clean, buf_take(&one));
    }
    if (clean.count)
        json_add_list(fields, key, strings_list(&clean));
}

void approval_record(const Approval *approval) {
    AUTO(Redactor) *redactor = approval->grant_id[0] || approval->kind ? redactor_new(NULL) : NULL;
    if (redactor)
        redactor_add_fingerprints(redactor, strings_list(&approval->fingerprints));
    SCOPED(Buf) fields = audit_fields(approval->choice == CHOICE_DENY ? "deny" : "approve");
    json_add_text(&fields, "approval", approval->id[0] ? approval->id : NULL);
    json_add_text(&fields, "choice", choice_name(approval->choice));
    json_add_text(&fields, "approver", approval->approver);
    json_add_text(&fields, "via", approval->via);
    json_add_text(&fields, "server", approval->server[0] ? approval->server : NULL);
    json_add_text(&fields, "tool_name", approval->tool[0] ? approval->tool : NULL);
    json_add_text(&fields, "kind", approval->kind);
    approval_add_redacted(&fields, "targets", redactor, strings_list(&approval->targets));
    approval_add_redacted(&fields, "details", redactor, strings_list(&approval->details));
    if (approval->grant_id[0]) {
        SCOPED(Buf) rule = {0};
        redact_text(redactor, &rule, str(approval->grant));
        json_add_text(&fields, "grant_id", approval->grant_id);
        json_add_string(&fields, "rule", buf_str(&rule));
    }
    audit_record(approval->supervisor,
                 (Message_record){.event = "approval",
                                  .caller = approval->caller,
                                  .user = approval->user,
                                  .workspace = approval->workspace,
                                  .run = approval->run,
                                  .call_id = approval->call_id},
                 &fields);
}

static void approval_conclude(Approval *approval) {
    approval_record(approval);
    approval->state = approval->choice == CHOICE_DENY ? APPROVAL_DENIED : APPROVAL_APPROVED;
    tell_watchers(approval);
    client_done(steal(&approval->decider), true, approval->grant_id);
    approval->eliciting = false;
    if (approval->waiters.count == 0 || (approval->for_repeat && approval->choice != CHOICE_DENY)) {
        tell_waiters(approval, approval->state);
        timer_start(approval->expiry, APPROVAL_LIFE_MS);
    } else if (approval->waiters.count > 1 && approval->choice == CHOICE_ONCE) {
        /* Once is once: the same call, waiting twice, is asked about twice. */
        approval->waiters.data[0].tell(approval->waiters.data, approval, APPROVAL_APPROVED);
        vec_remove(&approval->waiters, 0);
        approval_open(approval);
        tell_watchers(approval);
        tell_waiters(approval, is_watched(approval) ? APPROVAL_WAITING : APPROVAL_PENDING);
    } else {
        tell_waiters(approval, approval->state);
        approval_free(approval);
    }
}

/* An empty `grant` removes it. */
static bool grant_write(const Approval *approval, Str grant) {
    uint64_t run_life = streq(approval->scope, SCOPE_COMMAND_LINE) ? HOUR_MS : RUN_GRANT_LIFE_MS;
    return store_write(
        approval->supervisor->store,
        (Message_state_write){.space = SPACE_GRANT,
                              .user = approval->user,
                              .workspace = approval->workspace,
                              .key = approval->grant_id,
                              .value = grant,
                              .keep_ms = approval->choice == CHOICE_RUN ? run_life : 0,
                              .remove = grant.len == 0});
}

static void on_grant_saved(void *context, const char *problem) {
    Approval *approval = context;
    approval->saving = NULL;
    approval->supervisor->grants_saved++;
    if (!problem) {
        const Supervisor *supervisor = approval->supervisor;
        AUTO_FREE char *user = xstrdup(approval->user);
        AUTO_FREE char *workspace = xstrdup(approval->workspace);
        approval_conclude(approval);
        new_grant_apply(supervisor, user, workspace);
        return;
    }
    /* The write is still queued, and must not take effect after the person was told otherwise. */
    AUTO_FREE char *text = xprintf("the grant was not saved, so nothing is approved: %s", problem);
    grant_write(approval, (Str){0});
    approval->grant_id[0] = '\0';
    timer_start(approval->expiry, APPROVAL_LIFE_MS);
    client_done(steal(&approval->decider), false, text);
}

static void grant_save(Approval *approval) {
    SCOPED(Buf) grant = {0};
    random_hex(approval->grant_id, sizeof(approval->grant_id));
    buf_putc(&grant, '{');
    json_add_number(&grant, "version", 1);
    json_add_text(&grant, "id", approval->grant_id);
    json_add_text(&grant, "scope", choice_name(approval->choice));
    json_add_text(&grant, "run", approval->choice == CHOICE_RUN ? approval->scope : NULL);
    json_add_text(&grant, "rule", approval->grant);
    json_add_text(&grant, "approver", approval->approver);
    json_add_text(&grant, "created", timestamp_format(clock_wall_ms()).text);
    buf_putc(&grant, '}');
    if (!grant_write(approval, buf_str(&grant))) {
        on_grant_saved(approval, "it is too large");
        return;
    }
    approval->saving = store_sync(approval->supervisor->store, on_grant_saved, approval);
    timer_start(approval->expiry, SAVE_WAIT_MS);
}

static void on_expiry(void *context) {
    Approval *approval = context;
    if (approval->saving) {
        store_cancel(&approval->saving);
        on_grant_saved(approval, "auditd does not answer");
    } else if (approval->waiters.count > 0) {
        timer_start(approval->expiry, APPROVAL_LIFE_MS);
    } else {
        approval_free(approval);
    }
}

void approval_decide(Client *client, const char *id, Choice choice) {
    Approval *approval = approval_find(client->supervisor, id);
    bool saves = choice == CHOICE_RUN || choice == CHOICE_WORKSPACE;
    if (!approval || approval->state != APPROVAL_PENDING || approval->saving ||
        !is_shown_to(approval, client)) {
        client_done(client, false, "that request was already decided, or has expired");
    } else if (choice != CHOICE_DENY && !is_approver(client->supervisor, &client->identity)) {
        client_done(client, false, ONLY_APPROVERS);
    } else if (store_full(client->supervisor->store)) {
        client_done(client, false, AUDIT_BACKLOG);
    } else if (saves && approval->deletion) {
        client_done(client, false, "a deletion can only be approved once");
    } else if (saves && !approval->grant[0]) {
        client_done(client, false,
                    "no saved rule may cover this call; it can only be approved once");
    } else {
        free(approval->approver);
        approval->approver = xstrdup(client->user);
        approval->via = client->only_approves ? "console"
                        : client->own_run     ? "terminal"
                        : client->watching    ? "watch"
                                              : "cli";
        approval->may_grow = false;
        approval->choice = choice;
        approval->decider = client;
        if (saves)
            grant_save(approval);
        else
            approval_conclude(approval);
    }
}

/* It is the broker's word, so it counts only where that was asked for, and saves nothing. */
void approval_take_elicited(const Workspace *workspace, const Message_boundary_elicited *answer) {
    Approval *approval = approval_find(workspace->supervisor, answer->approval);
    if (!approval || !approval->eliciting || approval->saving ||
        !streq(approval->user, workspace->ctx.user) ||
        !streq(approval->workspace, workspace->ctx.workspace))
        return;
    approval->eliciting = false;
    if (answer->state >= APPROVAL_DENIED && workspace->config->elicit == ELICIT_ALL &&
        !store_full(workspace->supervisor->store)) {
        free(approval->approver);
        approval->approver = xstrdup(approval->caller ?: approval->user);
        approval->via = "elicitation";
        approval->choice = answer->state == APPROVAL_APPROVED ? CHOICE_ONCE : CHOICE_DENY;
        approval_conclude(approval);
    } else {
        tell_waiters(approval, is_watched(approval) ? APPROVAL_WAITING : APPROVAL_PENDING);
    }
}

void approvals_spend_on_repeat(const Session *session, const char *command, Strings *folders) {
    const WorkspaceContext *ctx = &session->workspace->ctx;
    TAILQ_EACH_SAFE (approval, &session->workspace->supervisor->approvals, entry) {
        if (!approval->for_repeat || approval->state != APPROVAL_APPROVED ||
            !streq(approval->user, ctx->user) || !streq(approval->workspace, ctx->workspace) ||
            !streq(approval->scope, session->scope) || !streq(approval->arguments, command))
            continue;
        VEC_EACH (folder, &approval->targets)
            strings_add_once(folders, *folder);
        approval_free(approval);
    }
}

/* A flood pushes out only its own workspace's oldest request, or for a service user their own. */
static void make_room(const Workspace *workspace) {
    Approval *approval, *oldest = NULL;
    size_t count = 0;
    TAILQ_FOREACH (approval, &workspace->supervisor->approvals, entry)
        if (streq(approval->user, workspace->ctx.user) &&
            (workspace->service_user || streq(approval->workspace, workspace->ctx.workspace)) &&
            !approval->saving && !count++)
            oldest = approval;
    if (count >= MAX_PER_WORKSPACE)
        approval_free(oldest);
}

static void on_gathered(void *approval) {
    tell_watchers(approval);
}

Approval *approval_new(const Workspace *workspace, const ApprovalRequest *request) {
    const Message_approval_item *item = &request->item;
    make_room(workspace);
    Approval *approval = NEW(Approval);
    *approval = (Approval){.supervisor = workspace->supervisor,
                           .subject = request->subject,
                           .expiry = timer_new(on_expiry, approval),
                           .announce = timer_new(on_gathered, approval),
                           .may_grow = request->may_grow,
                           .user = xstrdup(workspace->ctx.user),
                           .caller = request->caller ? xstrdup(request->caller) : NULL,
                           .workspace = xstrdup(workspace->ctx.workspace),
                           .scope = xstrdup(item->scope),
                           .server = str_dup(str(item->server)),
                           .tool = str_dup(str(item->tool)),
                           .arguments = str_dup(str(item->arguments)),
                           .cwd = str_dup(str(item->cwd)),
                           .reason = str_dup(str(item->reason)),
                           .deletion = item->deletion,
                           .grant = str_dup(str(item->deletion ? NULL : item->grant)),
                           .kind = item->kind,
                           .question = str_dup(str(item->question))};
    strings_add_all(&approval->paths, item->paths);
    strings_add_all(&approval->targets, item->targets);
    strings_add_all(&approval->details, item->details);
    strings_add_all(&approval->evidence, request->evidence);
    strings_add_all(&approval->fingerprints, request->fingerprints);
    TAILQ_INSERT_TAIL(&approval->supervisor->approvals, approval, entry);
    supervisor_changed(approval->supervisor);
    approval_open(approval);
    return approval;
}

static bool has_waiter(const Approval *approval, const Waiter *waiter) {
    VEC_EACH (other, &approval->waiters)
        if (other->owner == waiter->owner && other->id == waiter->id)
            return true;
    return false;
}

void approval_await(Approval *approval, Waiter waiter, const char *run, const char *call_id,
                    bool may_wait) {
    if (approval->state != APPROVAL_PENDING) {
        waiter.tell(&waiter, approval, approval->state);
        approval_free(approval);
        return;
    }
    free(approval->run);
    free(approval->call_id);
    approval->run = str_dup(str(run));
    approval->call_id = str_dup(str(call_id));
    const bool waits = may_wait && is_watched(approval) && approval->waiters.count < MAX_WAITERS;
    if (waits && !has_waiter(approval, &waiter))
        vec_push(&approval->waiters, waiter);
    if (!approval->may_grow || approval->announced != ANNOUNCED_NOT)
        tell_watchers(approval);
    else if (!timer_running(approval->announce))
        timer_start(approval->announce, GATHER_MS);
    waiter.tell(&waiter, approval, waits ? APPROVAL_WAITING : APPROVAL_PENDING);
}

void approval_withdraw(Approval *approval, const void *owner, uint64_t id) {
    for (size_t i = approval->waiters.count; i-- > 0;)
        if (approval->waiters.data[i].owner == owner && (!id || approval->waiters.data[i].id == id))
            vec_remove(&approval->waiters, i);
    approval->eliciting &= approval->waiters.count > 0;
    note_waiters_changed(approval);
}

void approvals_withdraw(const Supervisor *supervisor, const void *owner, uint64_t id) {
    Approval *approval;
    TAILQ_FOREACH (approval, &supervisor->approvals, entry)
        approval_withdraw(approval, owner, id);
}

void approvals_drop_needless(Supervisor *supervisor, const void *owner, uint64_t id,
                             const Approval *only) {
    TAILQ_EACH_SAFE (approval, &supervisor->approvals, entry) {
        if ((only && approval != only) ||
            !has_waiter(approval, &(Waiter){.owner = (void *)owner, .id = id}))
            continue;
        if (approval->waiters.count > 1 || approval->saving) {
            approval_withdraw(approval, owner, id);
        } else {
            vec_clear(&approval->waiters);
            approval_free(approval);
        }
    }
}

void approvals_list(Client *client, const Message_approvals_list *request) {
    Approval *approval;
    if (request->run[0] && !client->own_run) {
        client->own_workspace = xstrdup(request->workspace);
        client->own_run = xstrdup(request->run);
    }
    TAILQ_FOREACH (approval, &client->supervisor->approvals, entry) {
        if (approval->state != APPROVAL_PENDING || !is_shown_to(approval, client))
            continue;
        tell_watchers(approval);
        approval_show(approval, client);
    }
    client->watching |= request->watch;
}

void approvals_revoke(Supervisor *supervisor, const char *user, const char *grant_id) {
    TAILQ_EACH_SAFE (approval, &supervisor->approvals, entry)
        if (approval->state == APPROVAL_APPROVED && grant_id[0] && streq(approval->user, user) &&
            streq(approval->grant_id, grant_id))
            approval_free(approval);
}

void approvals_forget_client(const Client *client) {
    Approval *approval;
    TAILQ_FOREACH (approval, &client->supervisor->approvals, entry) {
        if (approval->decider == client)
            approval->decider = NULL;
        if (client->watching && !is_watched(approval))
            tell_waiters(approval, APPROVAL_PENDING);
    }
}
