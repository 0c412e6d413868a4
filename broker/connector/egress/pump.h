/* Carries bytes both ways between a sandbox's socket and a Dial, holding one read of each. */
#pragma once

#include "broker/connector/egress/dial.h"
#include "broker/connector/egress/tally.h"

typedef struct Pump Pump;

typedef struct PumpAsk {
    int inside;
    Dial *outside;       /* NULL to send `down` and close */
    Traffic *traffic;    /* with `outside` */
    Str up, down;        /* what goes first */
    uint64_t more_up;    /* the sandbox's side counts as closed after this many more bytes */
    const char *key;     /* optional: is overwritten in what comes down */
    void (*ended)(void); /* once it has closed both, and freed itself */
} PumpAsk;

/* Owns `inside`, `outside` and `traffic`. */
void pump_start(const PumpAsk *ask);

/* Overwrites each `key` in `bytes`. Returns how many may be passed on: the rest could start one. */
size_t key_blank(Buf *bytes, const char *key);
