/* A terminal of the agent's own. It never holds the person's, so it can type nothing into it. */
#pragma once

#include "supervisor/cli/run/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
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
    Buf typed; /* for the agent */

    /* The keys come here, and so does all of the agent's output: none goes to another program. */
    bool can_cover;
    Screen agents;
    bool covered;
    Buf held;              /* the agent's output meanwhile */
    uint64_t caught_up_ms; /* when even a slow terminal will have shown what it was sent */
    uint64_t resize_ms;    /* when the agent gets its true size again, or 0 */
} Terminal;

/* A pipe or socket is given as it is, and a pipe in place of a file. */
bool terminal_open(Terminal *terminal, Error *error);
/* While it is raw, keys such as Ctrl-C go to the agent. */
void terminal_set_raw(Terminal *terminal, bool raw);
void terminal_resize(Terminal *terminal);
/* The person's, or a usual one if it has none. */
struct winsize terminal_size(const Terminal *terminal);
/* Returns how long to poll: -1 is no limit. */
int terminal_watch(const Terminal *terminal, struct pollfd watched[TERMINAL_WATCHES]);
/* Serves the agent's side, and adds to `keys` what the person's has sent. */
void terminal_copy(Terminal *terminal, const struct pollfd watched[TERMINAL_WATCHES], Buf *keys);
/* Queues input for the agent. */
void terminal_type(Terminal *terminal, Str bytes);

/* While the screen is covered, the agent's output and changes of size wait. */
void terminal_cover(Terminal *terminal);
void terminal_show(const Terminal *terminal, Str bytes);
void terminal_uncover(Terminal *terminal);

/* Shows the last output, and drops unread input, such as answers to the agent's queries. */
void terminal_close(Terminal *terminal);
