/* From a `command_judge` to its `command_verdict`. */
#pragma once

#include "reviewer/reviewer.h"

void judge_start(Reviewer *reviewer, const Message_command_judge *request);
/* No verdict follows. An id that has had its verdict is ignored. */
void judge_forget(Reviewer *reviewer, uint64_t id);
void judge_forget_all(Reviewer *reviewer);
