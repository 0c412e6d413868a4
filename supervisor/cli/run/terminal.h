/* A terminal of the agent's own. It never holds the person's, so it can type nothing into it. */
#pragma once

#include "protocol/base/text.h"

#include <poll.h>
#include <sys/types.h>
#include <termios.h>

#define TERMINAL_WATCHES 2

typedef struct Terminal {
    int master;       /* -1 if no standard stream is a terminal */
    int screen;       /* the person's, for output */
    int given[3];     /* the agent's standard streams */
    pid_t copiers[3]; /* between those and files; 0 for none */
    bool typing, raw;
    struct termios saved;
    Buf typed;
} Terminal;

/* A pipe or socket is given as it is, and a pipe in place of a file. */
bool terminal_open(Terminal *terminal, Error *error);
/* While it is raw, keys such as Ctrl-C go to the agent. */
void terminal_set_raw(Terminal *terminal, bool raw);
void terminal_resize(const Terminal *terminal);
void terminal_watch(const Terminal *terminal, struct pollfd watched[TERMINAL_WATCHES]);
void terminal_copy(Terminal *terminal, const struct pollfd watched[TERMINAL_WATCHES]);
/* Shows the last output, and drops unread input, such as answers to the agent's queries. */
void terminal_close(Terminal *terminal);
