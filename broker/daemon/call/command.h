/* Shared by command.c, which runs a command, and command_submit.c, which has it decided. */
#pragma once

#include "broker/daemon/call/call.h"
#include "broker/daemon/call/capture.h"
#include "broker/daemon/call/job.h"

typedef struct Output {
    Call *call;
    const char *name;
    Capture capture;
} Output;

struct CommandCall {
    PendingIpc ipc; /* its id is the ticket, until a job takes that over */
    char *text, *cwd, *decided_by, *report;
    Digest fingerprint;
    bool outside;
    Strings folders, beyond; /* that it gets, and those of them that a person is asked about */
    bool started;            /* its ticket was used */

    Buf input; /* as it is judged */
    uint64_t input_flags;
    InputVerdict input_verdict;
    JobId typed_into; /* "" unless the call only writes to a job */
    bool may_type;    /* the supervisor has accepted that ticket */

    char elicited[8]; /* the request that its program waits for, if the agent's prompt has that */

    Job *job;               /* that it follows */
    struct event *listener; /* a script's, while it runs */
    Timer *listen_again;
    Output out, err;
    Status stop_status;
    char *stop_words;
};

/* Whether it is meant to go on while the agent does other things. */
bool command_is_background(const Call *call);
/* Ends the call if limits.jobs has no room for it. */
Step command_check_room(Call *call);
/* Asks the supervisor to use the ticket. */
void command_redeem(Call *call);
/* Puts a running program's request to the agent's own prompt. False if that cannot be done. */
bool elicit_for_program(Call *call, const char *approval, const char *words);
/* Ends a call whose command did not run, or whose input may not be written. */
void command_fail_start(Call *call, const Message_process_ended *ended);
