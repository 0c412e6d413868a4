/* Putting off the signals that end a command, until it has tidied up. */
#pragma once

/* Returns a descriptor that is readable once one has come. SIGPIPE is ignored from here on. */
int signals_hold(void);
/* Closes it. If a signal came, the process now ends by that signal. */
void signals_release(int fd);
