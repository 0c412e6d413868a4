/* The denies and asks that hold on what a launch really does. Allows are no concern of the monitor.
 */
#pragma once

#include "protocol/config/config.h"
#include "supervisor/monitor/monitor.h"

/* One launch's share. */
typedef struct LaunchRules {
    VEC(Rule *) of_agent; /* from the agent's own settings */
    Strings approved;     /* shell text of this launch that a person has read and allowed */
} LaunchRules;

/* The launcher sends `configure` before any launch, and again at each reload. */
void rules_configure(const Message_configure *configure);
/* With the guardrails' rules and the mode. A reload replaces these two, so keep no pointer. */
const Config *rules_config(void);
const WorkspaceContext *rules_context(void);

/* An id for a `boundary_ask`. Each answer comes to all of a launcher's monitors, so it is random.
 */
uint64_t monitor_next_question(void);

void rules_begin(const Message_monitor_begin *begin);
void rules_take_approval(const Message_launch_approved *approved);
/* Never NULL. */
const LaunchRules *rules_of(const Author *author);
void rules_end(const Author *author);
