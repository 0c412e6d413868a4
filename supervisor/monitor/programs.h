/*
 * Holds deny and ask rules, and the hard limit on catastrophic commands, against each program that
 * starts. An ask is not put twice: it is answered already for a program that stood in the command
 * which a person approved, and for whatever an allowed program starts that meets the same rule.
 */
#pragma once

#include "supervisor/monitor/monitor.h"

/* Also reports the program. For an ask it parks the call. */
Objection programs_check(const Exec *exec);
void programs_end(const Author *author);
