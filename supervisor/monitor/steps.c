#include "supervisor/monitor/steps.h"

#include "supervisor/monitor/guarding.h"
#include "supervisor/monitor/journaling.h"
#include "supervisor/monitor/own_env.h"
#include "supervisor/monitor/programs.h"
#include "supervisor/monitor/report.h"
#include "supervisor/monitor/rules.h"
#include "supervisor/monitor/server_call.h"

bool steps_open(Error *error) {
    journaling_open();
    return guarding_open(error);
}

bool steps_message(Message *message) {
    switch (message->type) {
    case MESSAGE_configure:
        rules_configure(&message->configure);
        return true;
    case MESSAGE_launch_approved:
        rules_take_approval(&message->launch_approved);
        return true;
    case MESSAGE_serving_page:
        server_call_open(&message->serving_page);
        return true;
    case MESSAGE_boundary_answer: /* for another of the launcher's monitors */
        return true;
    case MESSAGE_flush:
        journaling_settle(NULL, false);
        report_flush();
        link_send(monitor.link, flushed, .id = message->flush.id);
        return true;
    default:
        return guarding_message(message);
    }
}

void steps_close(void) {
    own_env_close();
    journaling_close();
}

void steps_begin(const Author *author) {
    guarding_begin(author);
    report_begin(author);
}

void steps_settle(const Author *author, bool gone) {
    guarding_settle(author);
    journaling_settle(author, gone);
    report_settle(author);
}

void steps_end(const Author *author) {
    guarding_end(author);
    programs_end(author);
    report_end(author);
}

void steps_set_burst(bool within) {
    guarding_set_burst(within);
}

Objection steps_check(const Change *change) {
    if (server_call_follow(change->author))
        journaling_hand_over(change->author);
    return guarding_check(change);
}

Objection steps_before(const Change *change) {
    Objection objection = guarding_before(change);
    if (objection.stance != STANCE_ALLOW)
        return objection;
    objection = journaling_before(change);
    if (objection.stance != STANCE_ALLOW)
        guarding_after(change, objection.number);
    else
        own_env_before(change);
    return objection;
}

void steps_after(const Change *change, int problem) {
    journaling_after(change, problem);
    guarding_after(change, problem);
    if (problem)
        return;
    own_env_after(change);
    server_call_note_change(change);
}

Objection steps_check_exec(const Exec *exec) {
    if (server_call_follow(exec->author))
        journaling_hand_over(exec->author);
    /* A hook may begin a turn, and files that are still open are split there. */
    if (exec->author->kind == AUTHOR_AGENT && list_count(exec->argv) > 1 &&
        streq(exec->argv[1], "hook"))
        journaling_settle(exec->author, false);
    guarding_exec();
    return programs_check(exec);
}
