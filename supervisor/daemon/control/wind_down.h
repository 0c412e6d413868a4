/*
 * The time that `postern stop --drain` gives running agents. The command does the waiting, and then
 * asks for the stop. It lasts while that command stays connected, so Ctrl-C calls it off.
 */
#pragma once

#include "supervisor/daemon/core/state.h"

/* Records it, and tells each session's command. */
void wind_down_begin(Client *client, uint64_t limit_ms);
bool wind_down_is_on(const Supervisor *supervisor);
/* Refuses a new agent meanwhile. Hooks and commands go on, since running agents are behind them. */
bool wind_down_admits(const Client *client, uint64_t verb, Error *error);
