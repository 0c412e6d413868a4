/* A job's stdin: the bytes that were allowed and wait to be written, and what the next decision
 * needs to know of them. */
#pragma once

#include "protocol/base/clock.h"
#include "protocol/ipc/message.h"

/* The part of a verdict that is about input: see InputFate in protocol/shell/command.h. */
typedef struct InputVerdict {
    size_t rest;
    bool held;
    Strings folders;
} InputVerdict;

typedef struct JobInput {
    int fd; /* -1 before the start, and once it is closed */
    struct event *writable;
    Timer *repeat_end;
    Buf queue;
    bool terminal;
    bool ended; /* no more is taken, though the queue may not be empty yet */

    Buf rest;  /* unfinished, so it is judged again with what follows */
    bool held; /* and it has not been written */
    Strings folders;
} JobInput;

/* Owns the descriptor. */
void job_input_open(JobInput *input, int fd);
/* `bytes` are `rest` and the new input, as they were judged. */
void job_input_add(JobInput *input, Str bytes, const InputVerdict *verdict, bool last);
/* After a refusal, so that the start of the refused line does not spoil the next. */
void job_input_drop_line(JobInput *input);
/* Drops what is unwritten. It may be called again. */
void job_input_close(JobInput *input);
