#include "supervisor/monitor/steps.h"

bool steps_open(Error *error UNUSED) {
    return true;
}

bool steps_message(Message *message UNUSED) {
    return false;
}

void steps_close(void) {
}

void steps_begin(const Author *author UNUSED) {
}

void steps_settle(const Author *author UNUSED, Message_process_ended *ended UNUSED) {
}

void steps_end(const Author *author UNUSED) {
}

Objection steps_check(const Change *change UNUSED) {
    return (Objection){0};
}

Objection steps_before(const Change *change UNUSED) {
    return (Objection){0};
}

void steps_after(const Change *change UNUSED, int problem UNUSED) {
}

Objection steps_check_exec(const Exec *exec UNUSED) {
    return (Objection){0};
}
