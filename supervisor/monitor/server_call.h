/* In a server's sandbox: which call an effect belongs to. See protocol/ipc/serving.h. */
#pragma once

#include "supervisor/monitor/monitor.h"

void server_call_open(const Message_serving_page *message);
/* Before a step: gives a server's Author the run and the call that it serves now. Returns whether
 * those are new. */
bool server_call_follow(const Author *author);
bool server_call_is_ambiguous(void);
/* After a change that was made. */
void server_call_note_change(const Change *change);
/* For the result of the call that is being served, unless another run's may be the cause. */
void server_call_note_refusal(const Author *author, const char *path, const char *sentence);
