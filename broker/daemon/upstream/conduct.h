/*
 * What a server does while it serves calls: see protocol/ipc/serving.h. A tool that changes a file
 * although its server marked it read-only loses that mark in this workspace, for good.
 */
#pragma once

#include "protocol/ipc/serving.h"

typedef struct Request Request;

/* Of one server process. */
typedef struct Conduct {
    ServingPage *page;                  /* NULL for a server with no sandbox of its own here */
    unsigned calls;                     /* that are open */
    unsigned writers;                   /* those of them that may write */
    uint64_t writers_ever;              /* that were sent */
    uint64_t busy_until_ms;             /* a writer that was cancelled may still be at work */
    char run[sizeof((Serving){0}.run)]; /* these two are what the page was last told */
    bool ambiguous;
} Conduct;

/* Of one call. */
typedef struct CallConduct {
    bool alone; /* no call that may write was open when it was sent */
    uint64_t writers_ever, changes;
} CallConduct;

/* Each ignores a request that no agent made. */
void conduct_begin(Request *request);
void conduct_note_cancel(const Request *request);
/* Once it is off its server's list. */
void conduct_end(const Request *request);
/* Whether it is read-only, and the server has changed a file with no other call to answer for it.
 */
bool conduct_wrote(const Request *request);

void conduct_distrust(const char *server, const char *tool);
bool conduct_is_distrusted(const char *server, const char *tool);
