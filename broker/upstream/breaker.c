#include "broker/upstream/breaker.h"

#include "protocol/runtime/clock.h"

#define FIRST_OPEN_MS 2000
#define MOST_BACKOFF_MS 60000

uint64_t backoff_ms(uint64_t first_ms, unsigned steps) {
    return MIN(first_ms << MIN(steps, 16), MOST_BACKOFF_MS);
}

uint64_t breaker_wait_ms(const Breaker *breaker) {
    uint64_t until = MAX(breaker->open_until_ms, breaker->asked_until_ms);
    uint64_t now = until ? clock_ms() : 0;
    return until > now ? until - now : 0;
}

void breaker_pass(Breaker *breaker) {
    if (breaker->failures >= BREAKER_FAILURES)
        breaker->open_until_ms =
            clock_ms() + backoff_ms(FIRST_OPEN_MS, breaker->failures - BREAKER_FAILURES);
}

void breaker_note(Breaker *breaker, bool success) {
    breaker->failures = success ? 0 : breaker->failures + 1;
    breaker->open_until_ms = 0;
    breaker_pass(breaker);
}
