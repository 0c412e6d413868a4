/* A question to the supervisor or the reviewer, whose answers come back under its id. */
#pragma once

#include "protocol/ipc/message.h"

typedef struct Question {
    uint64_t id; /* 0 while closed */
    Role peer;
    /* `answer` is NULL if the peer has gone, and the question is then closed. */
    void (*answered)(void *context, Message *answer);
    void *context;
    TAILQ_ENTRY(Question) entry;
} Question;

/* Returns the id to ask under. */
uint64_t question_open(Question *question, Role peer, void (*answered)(void *, Message *),
                       void *context);
void question_close(Question *question);

/* Always true: an answer that nobody waits for any more is no fault. */
bool questions_deliver(Role peer, uint64_t id, Message *answer);
/* The peer has gone. */
void questions_abandon(Role peer);
