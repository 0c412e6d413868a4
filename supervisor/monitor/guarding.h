/* The monitor's steps for its guard: see guard/guard.h. Each is for the step of its name. */
#pragma once

#include "supervisor/monitor/guard/guard.h"
#include "supervisor/monitor/monitor.h"

bool guarding_open(Error *error);
bool guarding_message(const Message *message);
void guarding_begin(const Author *author);
/* Before the journal settles, since it may still write a file. */
void guarding_settle(const Author *author);
void guarding_end(const Author *author);
void guarding_set_burst(bool within);
Objection guarding_check(const Change *change);
/* Before the journal's step. If it allows, guarding_after() must follow. */
Objection guarding_before(const Change *change);
/* After the journal's, since it may put another file in the place of `opened`. */
void guarding_after(const Change *change, int problem);
void guarding_exec(void);
