#include "supervisor/daemon/workspace/boundary.h"

#include "protocol/ipc/boundary.h"
#include "protocol/ipc/saved_answer.h"
#include "supervisor/daemon/core/record.h"
#include "supervisor/daemon/workspace/approval.h"

#define MAX_ASKS 512
#define MAX_OPEN_REQUESTS 16
#define MAX_GATHERED 16
#define MAX_DECIDED 1024
#define MAX_FORM_BYTES (192 * KIB)
#define MAX_REFUSAL_BYTES (8 * KIB)
/* Nobody has read a result that names the request before this, so it may still take more hosts. */
#define GROW_MS 1000
/* A server or an agent runs for long, so a person's no must not bind it for good. */
#define REFUSAL_LIFE_MS 60000

#define REFUSED "A person refused this. Do not try it another way: ask the user."
#define FOR_REPEAT                                                                                 \
    "A person has now allowed it, but a sandbox gets its folders when it starts. Repeat this "     \
    "exact command."
#define UNRECORDED "Postern cannot write its audit log."

typedef struct Ask {
    TAILQ_ENTRY(Ask) entry;
    Boundary *boundary;
    uint64_t origin, id; /* the asker, and its own number for this */
    BoundaryKind kind;
    Strings targets, details;
    char *reason;
    bool may_save;
    Timer *deadline;
    StoreWait *wait;    /* for the saved answers, and at last for its record */
    Approval *approval; /* that it waits for */
    char rule[sizeof("approval 01234567")];
} Ask;

/* A person's word on one target, which was not saved. */
typedef struct Decided {
    Digest key;
    bool allowed;
    char approval[sizeof(((Approval *)0)->id)];
    uint64_t until_ms;
    bool carries; /* to the repeat of a command that a later request has stopped */
} Decided;

struct Boundary {
    Process *process;
    char *scope, *run, *caller, *command, *cwd;
    bool unattended, hosted;
    Strings fingerprints;
    Strings host_grants; /* that it has connected by */
    TAILQ_HEAD(, Ask) asks;
    size_t ask_count;
    VEC(Decided) decided;
};

static Supervisor *supervisor_of(const Ask *ask) {
    return ask->boundary->process->workspace->supervisor;
}

static bool is_command(const Boundary *boundary) {
    return boundary->process->launch->kind == LAUNCH_COMMANDS;
}

/* Of paths, only a folder's answer can be saved. */
static bool wants_folder(const Ask *ask) {
    return ask->kind == BOUNDARY_PATH && ask->may_save;
}

static void tell_broker(const Process *process, const Message *message) {
    if (!process->abandoned && !process->launch->agent)
        link_send_message(workspace_link(process->workspace), message);
}

/* With NULL, for any. */
static const Ask *first_waiting_for(const Boundary *boundary, const Approval *approval) {
    const Ask *ask;
    TAILQ_FOREACH (ask, &boundary->asks, entry)
        if (ask->approval && (!approval || ask->approval == approval))
            break;
    return ask;
}

static void put_form(Buf *form, const Approval *approval) {
    buf_printf(form, "Postern: allow this command to %s?", approval->question);
    LIST_EACH (line, strings_list(&approval->details)) {
        buf_puts(form, "\n  ");
        buf_put_visible(form, str(line));
    }
    buf_puts(form, "\nCommand: ");
    buf_put_visible(form, str(approval->arguments));
    buf_puts(form, "\nReason: ");
    buf_put_visible(form, str(approval->reason));
}

/* A hosted agent could answer for the person. What cannot be shown whole is left to the queue. */
static bool may_elicit(const Boundary *boundary, const Approval *approval) {
    const Config *config = boundary->process->workspace->config;
    SCOPED(Buf) form = {0};
    if (config->elicit != ELICIT_ALL || config->mode == MODE_FULL || !is_command(boundary) ||
        boundary->hosted || approval->state != APPROVAL_PENDING)
        return false;
    put_form(&form, approval);
    return form.len <= MAX_FORM_BYTES;
}

static void tell_whether_waiting(const Boundary *boundary) {
    const Ask *ask = first_waiting_for(boundary, NULL);
    SCOPED(Buf) form = {0};
    if (ask && ask->approval->eliciting)
        put_form(&form, ask->approval);
    tell_broker(boundary->process, MESSAGE_OF(boundary_wait, boundary->process->id,
                                              ask ? ask->approval->id : "", buf_text(&form)));
}

/* Frees it. `refusal` is NULL to allow it. */
static void answer(Ask *ask, const char *refusal) {
    Boundary *boundary = ask->boundary;
    Approval *approval = steal(&ask->approval);
    const Child *asker;
    TAILQ_FOREACH (asker, &supervisor_of(ask)->children, entry)
        if (asker->origin == ask->origin)
            link_send(asker->link, boundary_answer, ask->id, !refusal, refusal, ask->rule);
    if (approval && !first_waiting_for(boundary, approval)) {
        approval_withdraw(approval, boundary, 0);
        tell_whether_waiting(boundary);
    }
    TAILQ_REMOVE(&boundary->asks, ask, entry);
    boundary->ask_count--;
    store_cancel(&ask->wait);
    timer_free(ask->deadline);
    strings_clear(&ask->targets);
    strings_clear(&ask->details);
    free(ask->reason);
    free(ask);
}

/* False if the log takes no more. A connection has its connector's record instead. */
static bool record(const Ask *ask, bool allowed, const char *approval) {
    const Boundary *boundary = ask->boundary;
    const Process *process = boundary->process;
    if (store_full(supervisor_of(ask)->store))
        return false;
    if (ask->kind == BOUNDARY_HOST)
        return true;
    AUTO(Redactor) *redactor = redactor_new(NULL);
    SCOPED(Buf) fields = audit_fields(allowed ? "allow" : "deny");
    redactor_add_fingerprints(redactor, strings_list(&boundary->fingerprints));
    json_add_text(&fields, "kind", boundary_kind_name(ask->kind));
    if (wants_folder(ask))
        json_add_bool(&fields, "folder", true);
    approval_add_redacted(&fields, "targets", redactor, strings_list(&ask->targets));
    approval_add_redacted(&fields, "details", redactor, strings_list(&ask->details));
    json_add_text(&fields, "server", process->launch->server[0] ? process->launch->server : NULL);
    json_add_text(&fields, "rule", ask->rule[0] ? ask->rule : NULL);
    json_add_text(&fields, "approval", approval);
    audit_record(supervisor_of(ask),
                 (Message_record){.event = "boundary",
                                  .user = process->workspace->ctx.user,
                                  .workspace = process->workspace->ctx.workspace,
                                  .caller = boundary->caller,
                                  .run = boundary->run,
                                  .call_id = process->call_id},
                 &fields);
    return true;
}

/* `approval` is the request that a person can still decide, and `why` a sentence. Either may be
 * NULL. */
static void refuse(Ask *ask, const char *approval, const char *why) {
    const Process *process = ask->boundary->process;
    const bool advises = ask->kind == BOUNDARY_HOST && !(why && streq(why, REFUSED));
    SCOPED(Buf) said = {0};
    boundary_put_refusal(&said, ask->kind, strings_list(&ask->targets), ask->reason);
    buf_resize(&said, str_head(buf_str(&said), MAX_REFUSAL_BYTES).len);
    if (advises)
        buf_printf(&said, " To allow it, add \"%s\" to %s in Postern's config.",
                   ask->targets.data[0], process->launch->place);
    if (approval)
        buf_printf(&said, " %s %s to run `postern approve %s`, then repeat this exact %s.",
                   advises ? "Or ask" : "Ask",
                   process->workspace->ctx.cannot_approve ? "an approver" : "the user", approval,
                   ask->kind == BOUNDARY_PUSH  ? "push"
                   : is_command(ask->boundary) ? "command"
                                               : "call");
    if (why)
        buf_printf(&said, " %s", why);
    record(ask, false, approval);
    tell_broker(process, MESSAGE_OF(boundary_refused, process->id, ask->kind,
                                    strings_list(&ask->targets), approval, said.data));
    answer(ask, said.data);
}

static void on_recorded(void *context, const char *problem) {
    Ask *ask = context;
    ask->wait = NULL;
    if (problem)
        refuse(ask, NULL, UNRECORDED);
    else
        answer(ask, NULL);
}

static void allow(Ask *ask, const char *by, const char *id) {
    stpcpy(stpcpy(stpcpy(ask->rule, by), " "), id);
    if (wants_folder(ask))
        refuse(ask, NULL, FOR_REPEAT);
    else if (!record(ask, true, NULL))
        refuse(ask, NULL, UNRECORDED);
    else if (ask->kind == BOUNDARY_HOST)
        answer(ask, NULL);
    else
        ask->wait = store_sync(supervisor_of(ask)->store, on_recorded, ask);
}

static Digest key_of(const char *kind, const char *target, const Strings *details) {
    return DIGEST_OF(str(kind), str(target), str(digest_of_list(strings_list(details)).hex));
}

/* "Once" is for this command. A server or an agent gets that for a host, and else for one ask. */
static void remember(Boundary *boundary, const Approval *approval, bool allowed) {
    const bool lasts = is_command(boundary) ||
                       (allowed && streq(approval->kind, boundary_kind_name(BOUNDARY_HOST)));
    const bool carries =
        allowed && is_command(boundary) && !approval->for_repeat &&
        list_has(LIST(boundary_kind_name(BOUNDARY_HOST), boundary_kind_name(BOUNDARY_PATH)),
                 approval->kind);
    if (approval->grant_id[0] && streq(approval->kind, boundary_kind_name(BOUNDARY_HOST)))
        strings_add_once(&boundary->host_grants, approval->grant_id);
    if (approval->grant_id[0] || (allowed && !lasts))
        return;
    VEC_EACH (target, &approval->targets) {
        if (boundary->decided.count >= MAX_DECIDED)
            vec_remove(&boundary->decided, 0);
        Decided *decided =
            vec_push(&boundary->decided,
                     (Decided){key_of(approval->kind, *target, &approval->details), allowed,
                               .until_ms = lasts ? UINT64_MAX : clock_ms() + REFUSAL_LIFE_MS,
                               .carries = carries});
        memcpy(decided->approval, approval->id, sizeof(approval->id));
    }
}

/* Or a command that needs two things would never get both: each repeat would spend one yes, and
 * stop at the other. A push or a program is not carried, since it would be done twice. */
static void carry_to_repeat(const Boundary *boundary, Approval *approval) {
    strings_clear(&approval->carried);
    VEC_EACH (decided, &boundary->decided)
        if (decided->carries)
            strings_add_all(&approval->carried, LIST(decided->key.hex, decided->approval));
}

static void take_carried(Boundary *boundary) {
    const Workspace *workspace = boundary->process->workspace;
    Approval *approval;
    TAILQ_FOREACH (approval, &workspace->supervisor->approvals, entry) {
        if (!approval->carried.count || approval->state != APPROVAL_APPROVED ||
            !streq(approval->user, workspace->ctx.user) ||
            !streq(approval->workspace, workspace->ctx.workspace) ||
            !streq(approval->scope, boundary->scope) ||
            !streq(approval->arguments, boundary->command) || !streq(approval->cwd, boundary->cwd))
            continue;
        for (size_t i = 0; i < approval->carried.count; i += 2) {
            Decided *decided =
                vec_push(&boundary->decided,
                         (Decided){.allowed = true, .until_ms = UINT64_MAX, .carries = true});
            stpcpy(decided->key.hex, approval->carried.data[i]);
            stpcpy(decided->approval, approval->carried.data[i + 1]);
        }
        strings_clear(&approval->carried);
    }
}

static void take_decision(const Waiter *waiter, const Approval *approval, ApprovalState state) {
    Boundary *boundary = waiter->owner;
    if (state == APPROVAL_APPROVED || state == APPROVAL_DENIED)
        remember(boundary, approval, state == APPROVAL_APPROVED);
    TAILQ_EACH_SAFE (ask, &boundary->asks, entry) {
        if (ask->approval != approval || state == APPROVAL_WAITING)
            continue;
        ask->approval = NULL;
        store_cancel(&ask->wait);
        if (state == APPROVAL_APPROVED)
            allow(ask, "approval", approval->id);
        else if (state == APPROVAL_DENIED)
            refuse(ask, NULL, REFUSED);
        else
            refuse(ask, approval->state == APPROVAL_PENDING ? approval->id : NULL, NULL);
    }
    tell_whether_waiting(boundary);
}

static bool has_all(List list, List wanted) {
    LIST_EACH (item, wanted)
        if (!list_has(list, item))
            return false;
    return true;
}

/* Hosts that are wanted together are asked together. */
static bool gather(Approval *approval, const Ask *ask) {
    if (!approval->may_grow || clock_wall_ms() - approval->created > GROW_MS ||
        approval->targets.count >= MAX_GATHERED)
        return false;
    VEC_EACH (target, &ask->targets)
        strings_add_once(&approval->targets, *target);
    free(approval->question);
    free(approval->grant);
    approval->question = boundary_question(ask->kind, strings_list(&approval->targets));
    approval->grant =
        boundary_saved_rule(ask->kind, strings_list(&approval->targets), approval->server);
    return true;
}

/* NULL if the program has too many requests in the queue. */
static Approval *request_for(const Ask *ask) {
    const Boundary *boundary = ask->boundary;
    const Workspace *workspace = boundary->process->workspace;
    const Launch *launch = boundary->process->launch;
    List targets = strings_list(&ask->targets);
    const char *kind = boundary_kind_name(ask->kind);
    const Digest what = key_of(kind, ask->may_save ? "may save" : "once", &ask->details);
    /* A push is known by its commits. `git commit && git push` would not get that far again. */
    const char *command = ask->kind == BOUNDARY_PUSH ? "" : boundary->command;
    const Digest subject =
        DIGEST_OF(str(workspace->ctx.user), str(workspace->ctx.workspace), str(boundary->scope),
                  str("boundary"), str(what.hex), str(launch->server), str(launch->identity.hex),
                  str(command), str(boundary->cwd));
    Approval *approval, *newest = NULL;
    size_t open = 0;
    TAILQ_FOREACH (approval, &workspace->supervisor->approvals, entry) {
        if (streq(approval->subject.hex, subject.hex) &&
            has_all(strings_list(&approval->targets), targets))
            return approval;
        newest = streq(approval->subject.hex, subject.hex) ? approval : newest;
        open += approval->kind && approval->state == APPROVAL_PENDING &&
                streq(approval->scope, boundary->scope) &&
                streq(approval->arguments, boundary->command) &&
                streq(approval->workspace, workspace->ctx.workspace);
    }
    if (newest && str_equal(str(newest->call_id), str(boundary->process->call_id)) &&
        gather(newest, ask))
        return newest;
    if (open >= MAX_OPEN_REQUESTS)
        return NULL;
    AUTO_FREE char *question = boundary_question(ask->kind, targets);
    AUTO_FREE char *rule =
        ask->may_save ? boundary_saved_rule(ask->kind, targets, launch->server) : NULL;
    return approval_new(workspace,
                        &(ApprovalRequest){.subject = subject,
                                           .caller = boundary->caller,
                                           .fingerprints = strings_list(&boundary->fingerprints),
                                           .may_grow = ask->kind == BOUNDARY_HOST && ask->may_save,
                                           .item = {.scope = boundary->scope,
                                                    .server = launch->server,
                                                    .tool = launch->server[0] ? "" : "run_command",
                                                    .arguments = boundary->command,
                                                    .cwd = boundary->cwd,
                                                    .reason = ask->reason,
                                                    .grant = rule,
                                                    .kind = kind,
                                                    .question = question,
                                                    .targets = targets,
                                                    .details = strings_list(&ask->details)}});
}

/* False unless a person has spoken about it while this program ran. It may be freed if so. */
static bool answer_as_decided(Ask *ask) {
    const Decided *last = NULL;
    size_t allowed = 0;
    VEC_EACH (target, &ask->targets) {
        const Digest key = key_of(boundary_kind_name(ask->kind), *target, &ask->details);
        last = NULL;
        VEC_EACH (decided, &ask->boundary->decided)
            if (streq(decided->key.hex, key.hex) && clock_ms() < decided->until_ms)
                last = decided;
        if (last && !last->allowed) {
            refuse(ask, NULL, REFUSED);
            return true;
        }
        allowed += last != NULL;
    }
    if (!last || allowed < ask->targets.count)
        return false;
    allow(ask, "approval", last->approval);
    return true;
}

static void await_person(Ask *ask) {
    Boundary *boundary = ask->boundary;
    const Process *process = boundary->process;
    Approval *approval = ask->approval;
    approval->for_repeat = wants_folder(ask);
    carry_to_repeat(boundary, approval);
    if (!approval->waiters.count && (approval->eliciting = may_elicit(boundary, approval)))
        approval->may_grow = false;
    approval_await(approval, (Waiter){take_decision, boundary}, boundary->run, process->call_id,
                   process->workspace->config->mode != MODE_FULL);
}

static void ask_person(Ask *ask) {
    if (ask->boundary->unattended)
        refuse(ask, NULL, "Nobody can approve it, since this run has approvals off.");
    else if (!(ask->approval = request_for(ask)))
        refuse(ask, NULL, "Too many of its requests wait for a person already.");
    else
        await_person(ask);
}

static bool is_covered(const Ask *ask, const Json *rule) {
    SCOPED(Strings) saved = {0};
    saved_answer_targets(rule, boundary_saved_as(ask->kind), ask->boundary->process->launch->server,
                         &saved);
    if (!wants_folder(ask))
        return has_all(strings_list(&saved), strings_list(&ask->targets));
    VEC_EACH (folder, &ask->targets)
        if (!path_within_any(*folder, strings_list(&saved)))
            return false;
    return true;
}

static void stop_waiting(Ask *ask) {
    const Approval *approval = steal(&ask->approval);
    if (!approval || first_waiting_for(ask->boundary, approval))
        return;
    approvals_drop_needless(supervisor_of(ask), ask->boundary, 0, approval);
    tell_whether_waiting(ask->boundary);
}

/* Without the saved answers a person is asked, so a failure to read them is no error. */
static void on_saved_answers(void *context, const StoreEntry *entries, size_t count,
                             const char *problem) {
    Ask *ask = context;
    ask->wait = NULL;
    for (size_t i = 0; !problem && i < count; i++) {
        SCOPED(SavedAnswer) saved = {0};
        const Json *rule = saved_answer_read(&saved, &entries[i], ask->boundary->scope);
        if (rule && strlen(saved.id) < sizeof(((Approval *)0)->grant_id) && is_covered(ask, rule)) {
            if (ask->kind == BOUNDARY_HOST)
                strings_add_once(&ask->boundary->host_grants, saved.id);
            stop_waiting(ask);
            allow(ask, "grant", saved.id);
            return;
        }
    }
    if (!ask->approval && !answer_as_decided(ask))
        ask_person(ask);
}

static void read_saved_answers(Ask *ask) {
    const WorkspaceContext *ctx = &ask->boundary->process->workspace->ctx;
    store_cancel(&ask->wait);
    ask->wait = store_read_of(
        supervisor_of(ask)->store,
        (Message_state_read){
            .space = SPACE_GRANT, .prefix = true, .user = ctx->user, .workspace = ctx->workspace},
        on_saved_answers, ask);
}

void boundary_reread_answers(Boundary *boundary) {
    Ask *ask;
    if (!boundary)
        return;
    TAILQ_FOREACH (ask, &boundary->asks, entry)
        if (ask->approval && ask->may_save)
            read_saved_answers(ask);
}

static void on_deadline(void *context) {
    Ask *ask = context;
    refuse(ask, ask->approval ? ask->approval->id : NULL,
           ask->approval ? "Nobody decided within timeouts.approval." : UNRECORDED);
}

static void take_session(Boundary *boundary, const Session *session) {
    free(boundary->scope);
    free(boundary->run);
    free(boundary->caller);
    boundary->scope = xstrdup(session ? session->scope : SCOPE_COMMAND_LINE);
    boundary->run = str_dup(str(session ? session->run : NULL));
    boundary->caller = session && session->caller.user ? xstrdup(session->caller.user) : NULL;
    boundary->hosted = !session || session->hosted;
    boundary->unattended = session && session->unattended;
}

static const Session *newest_user_of(const Process *server) {
    const Session *session, *newest = NULL;
    TAILQ_FOREACH (session, &server->workspace->sessions, entry)
        VEC_EACH (launch, &session->servers)
            if (!session->is_hook && streq((*launch)->key.hex, server->launch->key.hex) &&
                (!newest || session->id > newest->id))
                newest = session;
    return newest;
}

/* A reload may have closed the network since the program started. */
static bool may_offer_hosts(const Process *process) {
    const Config *config = process->workspace->config;
    const ServerConfig *server = config_server(config, process->launch->server);
    const SandboxConfig *sandbox = server ? &server->sandbox : &config->commands_sandbox;
    return process->launch->asks_for_hosts && !sandbox->offline &&
           (server || !process->launch->server[0]);
}

bool boundary_take(Process *process, const Child *asker, const Message_boundary_ask *request) {
    Boundary *boundary = process ? process->boundary : NULL;
    if (request->kind >= BOUNDARY_KINDS || request->kind == BOUNDARY_OUTSIDE ||
        !list_count(request->targets) || (request->may_save && !boundary_saved_as(request->kind)))
        return false;
    if (!boundary || boundary->ask_count >= MAX_ASKS ||
        (request->kind == BOUNDARY_HOST && !may_offer_hosts(process))) {
        link_send(asker->link, boundary_answer, .id = request->id);
        return true;
    }
    if (process->launch->server[0])
        take_session(boundary, newest_user_of(process));
    Ask *ask = NEW(Ask);
    *ask = (Ask){.boundary = boundary,
                 .origin = asker->origin,
                 .id = request->id,
                 .kind = (BoundaryKind)request->kind,
                 .reason = xstrdup(request->reason),
                 .may_save = request->may_save,
                 .deadline = timer_new(on_deadline, ask)};
    strings_add_all(&ask->targets, request->targets);
    /* What was allowed once is spent, and the next repeat needs that too. */
    if (wants_folder(ask))
        strings_add_all(&ask->targets, strings_list(&process->launch->approved));
    strings_add_all(&ask->details, request->details);
    TAILQ_INSERT_TAIL(&boundary->asks, ask, entry);
    boundary->ask_count++;
    timer_start(ask->deadline, process->workspace->config->timeouts.approval);
    if (answer_as_decided(ask))
        return true;
    if (ask->may_save && !wants_folder(ask)) /* the launch has had its saved folders */
        read_saved_answers(ask);
    else
        ask_person(ask);
    return true;
}

/* What a person is shown beside each request. A server's arguments may hold its keys. */
static char *command_of(const Launch *launch, List argv) {
    Buf command = {0};
    if (launch->kind == LAUNCH_COMMANDS)
        return xstrdup(argv[list_count(argv) - 1]);
    LIST_EACH (word, launch->agent ? argv : NULL) {
        buf_puts(&command, command.len ? " " : "");
        buf_put_shell_word(&command, word);
    }
    return buf_take(&command);
}

Boundary *boundary_new(Process *process, const Session *session, List argv, const char *cwd) {
    Boundary *boundary = NEW(Boundary);
    *boundary = (Boundary){
        .process = process, .command = command_of(process->launch, argv), .cwd = xstrdup(cwd)};
    TAILQ_INIT(&boundary->asks);
    take_session(boundary, session);
    if (is_command(boundary))
        take_carried(boundary);
    strings_add_all(
        &boundary->fingerprints,
        strings_list(session ? &session->all_fingerprints : &process->launch->fingerprints));
    return boundary;
}

void boundary_free(Boundary *boundary) {
    if (!boundary)
        return;
    TAILQ_EACH_SAFE (ask, &boundary->asks, entry)
        refuse(ask, ask->approval ? ask->approval->id : NULL, "It ended before anyone decided.");
    strings_clear(&boundary->host_grants);
    vec_clear(&boundary->decided);
    strings_clear(&boundary->fingerprints);
    free(boundary->scope);
    free(boundary->run);
    free(boundary->caller);
    free(boundary->command);
    free(boundary->cwd);
    free(boundary);
}

void boundaries_revoke(const Supervisor *supervisor, const char *user, const char *grant_id) {
    const Workspace *workspace;
    Process *process;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        TAILQ_FOREACH (process, &workspace->processes, entry)
            if (streq(workspace->ctx.user, user) && process->boundary &&
                list_has(strings_list(&process->boundary->host_grants), grant_id))
                egress_renew(process->slot ? &process->slot->egress : &process->egress, true);
}
