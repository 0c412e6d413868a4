/*
 * Whether sandboxes will have a monitor and masks, which a command needs to run unasked. A launcher
 * finds that out, since some systems allow namespaces to that program alone.
 */
#pragma once

/* Returns what to give kernel_check_finish(), or -1. */
int kernel_check_start(void);
/* Waits a few milliseconds. Returns "" or what is missing, to be freed. */
char *kernel_check_finish(int answer);
