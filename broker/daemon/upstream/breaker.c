#include "broker/daemon/upstream/breaker.h"

#include "protocol/base/clock.h"

#define FIRST_OPEN_MS 2000
#define MAX_BACKOFF_MS 60000

uint64_t backoff_ms(uint64_t first_ms, unsigned steps) {
    return MIN(first_ms << MIN(steps, 16), MAX_BACKOFF_MS);
}

uint64_t breaker_wait_ms(const Breaker *breaker) {
    uint64_t until = MAX(breaker->open_until_ms, breaker->asked_until_ms);
    uint64_t now = until ? clock_ms() : 0;
    return until > now ? until - now : 0;
}

static void open_if_due(Breaker *breaker) {
    breaker->open_until_ms =
        breaker->failures < BREAKER_FAILURES
            ? 0
            : clock_ms() + backoff_ms(FIRST_OPEN_MS, breaker->failures - BREAKER_FAILURES);
}

void breaker_pass(Breaker *breaker) {
    breaker->probing = breaker->failures >= BREAKER_FAILURES;
    open_if_due(breaker);
}

void breaker_note(Breaker *breaker, bool success) {
    /* Calls that were already in flight when it opened tell nothing new. */
    if (!success && !breaker->probing && clock_ms() < breaker->open_until_ms)
        return;
    breaker->failures = success ? 0 : breaker->failures + 1;
    breaker->probing = false;
    open_if_due(breaker);
}
