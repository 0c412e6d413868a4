/* One model's review of one command. */
#pragma once

#include "protocol/policy/order.h"
#include "protocol/redact/redact.h"
#include "protocol/shell/command.h"
#include "reviewer/reviewer.h"

#define REVIEW_MAX_ROUNDS 4
#define REVIEW_MAX_RETRIES 3
#define REVIEW_MAX_CALLS 7
#define REVIEW_MAX_AT_ONCE 64

typedef struct Review Review;

/* `request` and `redactor` must outlive it. `done` is called once, from the loop. The deadline
 * counts from `started`, as the supervisor's does. */
Review *review_start(Reviewer *reviewer, const Message_command_judge *request,
                     const Command *command, const Redactor *redactor, uint64_t started,
                     void (*done)(void *context), void *context);
/* Each review leaves one audit record, even if this cuts it short. */
void review_free(Review *review);

/* These are for a review that is done. */
ReviewOutcome review_outcome(const Review *review, const char **reason);
void review_evidence(const Review *review, Strings *evidence);
void review_put_json(const Review *review, bool with_dialogue, Buf *out);

/* It points into the request. */
CommandInput input_of(const Message_command_judge *request);
