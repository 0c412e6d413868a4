/*
 * Receives the sandbox's calls, in a thread of its own.
 *
 * Until a call is received, a signal can fail it with EINTR. After that, only a fatal one reaches
 * it. A thread that does nothing else is never busy, and the scheduler seldom keeps it waiting. So
 * that thread only passes each call on to the loop.
 *
 * Passing a call on costs a wake-up. That is spared to a caller that makes many calls in a row and
 * has no signal handler, as `tar` and `rm`: the loop stands still, and the receiver serves them. So
 * only one of the two threads ever uses the monitor's state.
 */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>

typedef struct ReceiverCalls {
    /* `in_burst`: the last call was from the same thread, and the loop has not run since. */
    void (*serve)(const struct seccomp_notif *notice, bool in_burst);
    /* The loop is about to run again. It does so at least every 10 ms. */
    void (*end_burst)(void);
} ReceiverCalls;

void receiver_start(int listener, const ReceiverCalls *calls);
/* From now on, calls wait for good. */
void receiver_stop(void);
bool receiver_is_running(void);
