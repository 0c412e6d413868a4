/*
 * Whether the model had the whole of a request.
 *
 * A server whose context is too small may answer all the same. It drops the oldest messages, cuts
 * tokens from the start or the middle, or forgets the start while it writes, and says nothing.
 * Dropped messages do no harm, since the last one holds all that matters (see dialogue.h). Cut
 * tokens show in the counts that the server reports. Where those leave doubt, the request is sent
 * again with random check words all through it, and the model has to repeat them.
 */
#pragma once

#include "reviewer/dialogue.h"

/* In these two, `bytes` is the length of a request's messages, and `context` is
 * review.contextTokens, or 0 if the size is unknown. False if they cannot possibly fit. */
bool coverage_may_fit(size_t bytes, size_t context);
/* Why the request may have been cut, or NULL. */
const char *coverage_doubt(size_t bytes, size_t context, Usage usage);
/* Puts check words into the first and the last turn, asks for them, and adds them to `words`. */
void coverage_challenge(Dialogue *request, Strings *words);
/* Whether `reason` has every word. They are taken out of it. `before` is the doubted answer's. */
bool coverage_proven(char *reason, List words, Usage before, Usage now);
