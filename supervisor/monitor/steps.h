/*
 * All that the monitor does about a change or a program, apart from making or starting it.
 *
 *   steps_check, steps_before, the work, steps_after
 *
 * A call that cannot succeed for a plain reason, such as mkdir() of what exists, takes no step.
 */
#pragma once

#include "supervisor/monitor/monitor.h"

/* Once, when `monitor` and the places are known. */
bool steps_open(Error *error);
/* A message that the monitor's core does not know. False is the launcher's fault. */
bool steps_message(Message *message);
/* After every author has ended. */
void steps_close(void);

void steps_begin(const Author *author);
/* Its first program has ended, or the last of what that left running, or the monitor closes. With
 * `gone`, none of its processes is left. */
void steps_settle(const Author *author, bool gone);
/* After the last steps_settle(). */
void steps_end(const Author *author);

/* Within a burst of calls, a step may keep what the next one would take again. */
void steps_set_burst(bool within);

/* With STANCE_ASK the call is refused, unless request_park() was called. */
Objection steps_check(const Change *change);
/* The same. If it allows, steps_after() follows. */
Objection steps_before(const Change *change);
/* `problem` is the errno of the work, or 0. */
void steps_after(const Change *change, int problem);

/* If it allows, the call goes on. */
Objection steps_check_exec(const Exec *exec);
