/*
 * The queue of requests for a person. A decision is bound to the user, the workspace, the session's
 * scope and the exact request, is handed out once, and expires.
 *
 * approval_call.c makes the requests for calls, and boundary.c those for running programs. Each
 * finds or makes the Approval, and hands approval_await() a Waiter.
 */
#pragma once

#include "protocol/redact/redact.h"
#include "supervisor/daemon/workspace/session.h"

typedef struct Waiter Waiter;
struct Waiter {
    /* It must not change the queue. After any state but APPROVAL_WAITING, it waits no longer. */
    void (*tell)(const Waiter *waiter, const Approval *approval, ApprovalState state);
    void *owner;
    uint64_t id;
    uint64_t ticket, review; /* a broker may use a ticket's id again, but not its review's */
};

/* What the watchers were last told. */
typedef enum Announced {
    ANNOUNCED_NOT,
    ANNOUNCED_LIVE,
    ANNOUNCED_LEFT, /* nobody waits for it */
} Announced;

struct Approval {
    TAILQ_ENTRY(Approval) entry;
    Supervisor *supervisor;
    char id[7];
    Digest subject;      /* all that it is bound to, but for `targets` */
    ApprovalState state; /* pending, denied or approved */
    uint64_t created;
    Timer *expiry, *announce;
    Announced announced;
    bool may_grow;   /* nobody has seen it, so it can take more targets */
    bool for_repeat; /* its targets are folders, which only a new launch of its command can get */
    bool eliciting;  /* the agent's own prompt may decide it, and has not answered */
    Strings carried; /* see boundary.c */
    VEC(Waiter) waiters;

    char *user, *caller, *workspace, *scope, *run, *call_id;
    char *server, *tool, *arguments, *cwd, *reason, *grant, *question;
    const char *kind; /* NULL unless it is at the boundary */
    bool deletion;
    Strings paths, targets, details, evidence, fingerprints;

    Choice choice;
    char *approver;
    const char *via;
    char grant_id[9];
    StoreWait *saving;
    Client *decider;
};

typedef struct ApprovalOwner {
    const char *user, *workspace, *scope;
} ApprovalOwner;

typedef struct ApprovalRequest {
    Digest subject;
    const char *caller;         /* may be NULL */
    Message_approval_item item; /* from `scope` on. `kind` is static */
    List evidence, fingerprints;
    bool may_grow;
} ApprovalRequest;

/* It may push the oldest out of the queue. Call approval_await() next. */
Approval *approval_new(const Workspace *workspace, const ApprovalRequest *request);
/* Tells the waiter at once where it stands. A decision that was made before is spent, and the
 * Approval freed. */
void approval_await(Approval *approval, Waiter waiter, const char *run, const char *call_id,
                    bool may_wait);
/* Removes the owner's waiter with this id, or with 0 all of them. */
void approval_withdraw(Approval *approval, const void *owner, uint64_t id);
void approvals_withdraw(const Supervisor *supervisor, const void *owner, uint64_t id);
/* The same for a waiter that is allowed by now. A request goes with its last such waiter. `only`
 * may be NULL. */
void approvals_drop_needless(Supervisor *supervisor, const void *owner, uint64_t id,
                             const Approval *only);
bool approvals_are_watched(const Supervisor *supervisor, const ApprovalOwner *owner);
/* Adds the folders that people have allowed a repeat of this command. */
void approvals_spend_on_repeat(const Session *session, const char *command, Strings *folders);
/* Records the decision. The call's own record has its arguments, under the same `call_id`. */
void approval_record(const Approval *approval);
/* Adds a list to a record's fields, unless it is empty. */
void approval_add_redacted(Buf *fields, const char *key, const Redactor *redactor, List texts);

/* From a broker. False for a fault. */
bool approval_ask(Workspace *workspace, const Message_approval_ask *ask);
void approval_leave(Workspace *workspace, const Message_approval_leave *leave);
void approval_note_elicited(Workspace *workspace, const Message_approval_elicited *answer);
void approval_take_elicited(const Workspace *workspace, const Message_boundary_elicited *answer);
void approvals_forget_session(const Session *session);

/* From a person. approval_decide() ends in one `done`, at once or when the grant is on disk. */
void approvals_list(Client *client, const Message_approvals_list *request);
void approval_decide(Client *client, const char *id, Choice choice);
/* Drops the approval that came with this grant, if it is still unused. */
void approvals_revoke(Supervisor *supervisor, const char *user, const char *grant_id);
/* Call once the client is off the supervisor's list. */
void approvals_forget_client(const Client *client);
