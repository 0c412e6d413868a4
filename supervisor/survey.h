/* Requests that every broker must answer before a command gets its `done`: flush and status. */
#pragma once

#include "supervisor/supervisor.h"

typedef struct Survey Survey;

void survey_flush(Client *client);
void survey_status(Client *client);
void survey_free(Survey *survey);
/* False if the message is no answer to a survey. */
bool survey_take(Workspace *workspace, const Child *child, const Message *message);
/* The child has gone, and will not answer. */
void surveys_forget(Supervisor *supervisor, const Child *child);
