/*
 * Which call a server is serving. One server process serves many runs, and only its broker knows
 * when. Those who see its effects need that at the moment of the effect: the monitor for a change
 * or a program, the supervisor for a connection. A message would cost every call a wake-up, and
 * could arrive after the effect. So they share one page, which the supervisor makes:
 *
 *     the broker stores the call, before it sends the request
 *     the monitor counts the server's changes and notes a refusal, before it lets the server go on
 *
 * Between calls the page keeps the last one, as a command is charged with what it left running.
 * A reader trusts no byte of it: it takes a copy, and checks that.
 */
#pragma once

#include "protocol/base/text.h"

/* Zeroed, it is no call. */
typedef struct Serving {
    char run[65], call_id[37];
    bool ambiguous; /* another run's call was open too */
} Serving;

typedef struct ServingPage ServingPage;

/* A descriptor for a new page, whose size nobody can change. */
int serving_page_make(Error *error);
/* NULL if it cannot be mapped. The rest of these functions accept a NULL page. */
ServingPage *serving_page_map(int fd);
void serving_page_free(ServingPage *page);

/* `call_id` may be NULL. */
void serving_store(ServingPage *page, const char *run, const char *call_id, bool ambiguous);
Serving serving_load(const ServingPage *page);

void serving_count_change(ServingPage *page);
uint64_t serving_changes(const ServingPage *page);

/* The last write that was refused outright. Each text is cut to fit. */
typedef struct ServingRefusal {
    char call_id[sizeof((Serving){0}.call_id)], path[1024], reason[2048];
} ServingRefusal;

void serving_note_refusal(ServingPage *page, const char *call_id, const char *path,
                          const char *reason);
/* False unless the last one was in that call. */
bool serving_load_refusal(const ServingPage *page, const char *call_id, ServingRefusal *refusal);
