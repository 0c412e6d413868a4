/*
 * A broker reads what agents and servers send, so it is not trusted to say that a command may run.
 * It submits the command. The supervisor has the reviewer judge it, and keeps an allowing or asking
 * verdict as a ticket, which can be used once. What is started is the ticket's own command, folder
 * and evidence; the broker only names the ticket.
 *
 *     JUDGING --> VALID --> [RECHECKING] --> [RECORDING] --> the command starts
 *        |          ^
 *        +--> ASK --+
 *
 * ticket_submit() makes a ticket, and ticket_take_verdict() moves it on, or frees it on a deny.
 * ticket_approve() is a person's yes. ticket_redeem() is the broker's request to start. It takes a
 * ticket that still asks only if the agent's own prompt approved it, and the config allows that.
 *
 * A verdict goes stale. After a reload, a wait for a person or a hook, the reviewer looks at the
 * command again, with no model. It is refused if it is denied now, or its paths lead elsewhere.
 *
 * Nor does a command start before the supervisor's own record of it is on disk. That record is sent
 * ahead of an allowing verdict, so the commit that the broker asks for its `call.begin` covers
 * both.
 *
 * The workspace owns its tickets. One is freed when its command starts or is refused, when the
 * broker gives it up, or when its session ends.
 */
#pragma once

#include "supervisor/daemon/workspace/launch_record.h"

typedef enum TicketState {
    TICKET_JUDGING,
    TICKET_ASK,
    TICKET_VALID,      /* allowed, or approved by a person */
    TICKET_RECHECKING, /* redeemed after a reload or a wait, so it is looked at again first */
    TICKET_RECORDING,  /* redeemed, and its record is not on disk yet */
} TicketState;

struct Ticket {
    TAILQ_ENTRY(Ticket) entry;
    Session *session;
    uint64_t id;         /* the broker's */
    uint64_t review;     /* the reviewer's, which no broker can make repeat; 0 until it is asked */
    uint64_t generation; /* of the config that it was judged by; 0 if a person had to be asked */
    uint64_t grants_saved, second_look; /* see new_grant.h */
    Purpose purpose;
    TicketState state;
    Timer *deadline;
    char *call_id, *command;
    char *cwd;  /* as it was submitted, then as the reviewer resolved it */
    char *lost; /* what became of the reviewer that had it before */

    /* See `command_submit`. */
    Buf input;
    uint64_t input_flags, input_seen;
    char *job;
    Strings folders;
    bool outside;
    Strings read, write;
    Strings approved; /* see `command_judge` */
    /* See `command_verdict`. */
    Strings given_read, given_write, beyond, folder_grants;
    Strings allowed; /* the first two together */

    Digest subject; /* the command, its input, its folder and the files that it deletes */
    char *reason, *grant;
    bool deletion, read_only;
    bool contained;      /* nothing but that allowed it */
    bool granted_late;   /* it asked, and then a new grant allowed it */
    bool asked;          /* so it starts only if a person has allowed it */
    Strings agent_rules; /* its run's, then its hook's */
    Strings targets, evidence;

    Message_command_start start; /* once it is redeemed */
    mode_t umask;
    LaunchRecord *record;
    StoreWait *record_wait;
    bool recorded;
};

/* Each of these three returns false for a fault. */
bool ticket_submit(Workspace *workspace, const Message_command_submit *submit);
bool ticket_take_verdict(Workspace *workspace, const Message_command_verdict *verdict);
bool ticket_redeem(Workspace *workspace, const Message_command_start *start);

/* To be answered under the id `review`. The next two are those of `command_judge`. */
bool ticket_send_to_reviewer(Ticket *ticket, uint64_t review, Purpose purpose,
                             const char *connector, const char *problem, Error *error);
/* Its `subject`, by this verdict. */
Digest ticket_subject(const Ticket *ticket, const Message_command_verdict *verdict);

/* The command and its input, as an approver reads them. */
char *ticket_describe(const Ticket *ticket);
Ticket *ticket_find(const Workspace *workspace, uint64_t id);
/* A person said yes, having been shown a request that rested on `evidence`. */
void ticket_approve(Ticket *ticket, List evidence);
void ticket_give_up(Workspace *workspace, uint64_t id);
/* What the reviewer had goes once to the next, which checks the denies and calls no model. So a
 * review that hung or crashed ends before a person. */
void tickets_lose_reviewer(Workspace *workspace, const char *fate);
/* A reviewer has started: hands it the commands that wait for one. */
void tickets_resume(Workspace *workspace);
void tickets_forget_session(Session *session);
