#include "supervisor/monitor/steps.h"

#include "supervisor/monitor/guarding.h"

bool steps_open(Error *error) {
    return guarding_open(error);
}

bool steps_message(Message *message) {
    return guarding_message(message);
}

void steps_close(void) {
}

void steps_begin(const Author *author) {
    guarding_begin(author);
}

void steps_settle(const Author *author, Message_process_ended *ended UNUSED) {
    guarding_settle(author);
}

void steps_end(const Author *author) {
    guarding_end(author);
}

Objection steps_check(const Change *change) {
    return guarding_check(change);
}

Objection steps_before(const Change *change) {
    return guarding_before(change);
}

void steps_after(const Change *change, int problem) {
    guarding_after(change, problem);
}

Objection steps_check_exec(const Exec *exec UNUSED) {
    guarding_exec();
    return (Objection){0};
}
