/*
 * Code mode. A script is a command that was started with `tools`. It has a sandbox of its own, in
 * which a socket listens for as long as its call follows it. The broker accepts there, and each
 * connection is an inner session: one more session of the same run, as the same caller.
 *
 * So inner calls take every stage, and have no right that the agent lacks. What differs is that no
 * person is behind them, so they are never asked anything, and that they load no tool into the
 * agent's list.
 */
#pragma once

#include "broker/daemon/call/call.h"

bool call_is_script(const Call *call);
/* Ends the call if it wants `tools` and cannot have them. */
Step script_check(Call *call);
/* Closes its socket and its inner sessions, and cancels their calls. Does nothing the second time.
 */
void script_close(Call *call);
/* An inner call has begun or ceased to wait for a person. The script's clock stops while any does.
 */
void script_note_wait(Call *call);
size_t script_session_count(const Call *call);
