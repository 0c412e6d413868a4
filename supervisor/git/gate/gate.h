/*
 * The gate reads all that a sandbox sends toward a remote, and the remote's answers. It has no
 * file, no network and no key: only the pipes of the sandbox's git, and those that the courier
 * hands it. For a push it gets none that leads to the remote until the courier has sent the updates
 * itself. supervisor/git/courier/courier.h has the whole picture.
 */
#pragma once

#include "protocol/base/map.h"
#include "protocol/ipc/link.h"

typedef struct Gate {
    Link *courier, *helper;
    int in, out;    /* from and to the sandbox's git */
    int from, to;   /* the remote's answers, and the way to it; either may be -1 */
    bool stateless; /* over HTTP each request has pipes of its own */
    bool version_2; /* as the remote has answered */
    Map advertised; /* for a push, from each ref to its id */
    Error problem;  /* "" for none */
} Gate;

/* Serves the one connection that the courier passes on. The process is confined already. */
void gate_serve(int courier_link);

/* Sends `request` to the courier, and takes the new `from` and `to` that it answers with. False if
 * it answers with a refusal, which is then in `problem`. */
bool gate_open_channel(Gate *gate, const Message *request);
/* Copies `in` to `to` and `from` to `out`, until `from` ends. */
void gate_pump(Gate *gate);
/* Passes on the remote's first words, and notes what they say. */
bool gate_relay_advertisement(Gate *gate, bool push);

void gate_fetch(Gate *gate);
void gate_push(Gate *gate);
