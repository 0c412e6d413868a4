/* Stops calls to a server that keeps failing, and lets one through now and then to see. */
#pragma once

#include "protocol/base/base.h"

#define BREAKER_FAILURES 5

/* A zeroed one is closed. */
typedef struct Breaker {
    bool probing;
    unsigned failures; /* in a row */
    uint64_t open_until_ms;
    uint64_t asked_until_ms; /* by the server, with Retry-After */
} Breaker;

/* 0 if a call may go. Otherwise how long until one may. */
uint64_t breaker_wait_ms(const Breaker *breaker);
/* A call goes. If it is a probe, others wait for its outcome. */
void breaker_pass(Breaker *breaker);
void breaker_note(Breaker *breaker, bool success);

/* `first_ms` doubled `steps` times, up to a minute. */
uint64_t backoff_ms(uint64_t first_ms, unsigned steps);
