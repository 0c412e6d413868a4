/* One output stream of a job: read as it comes, masked across reads, and kept until it is asked
 * for. */
#pragma once

#include "broker/daemon/core/pipe_reader.h"
#include "protocol/base/clock.h"

/* Where output goes in place of the buffer. `masked` may be NULL. */
typedef struct OutputSink {
    void (*raw)(void *context, Str bytes);
    void (*masked)(void *context, Str bytes);
    void *context;
} OutputSink;

/* A zeroed one is empty, and has no sink. */
typedef struct JobOutput {
    OutputSink sink;
    PipeReader *pipe_reader;
    uint64_t total;
    Buf ends; /* its first and last raw bytes, for the diagnosis of a failure */

    Buf window;    /* the last raw bytes, in which a secret may begin */
    size_t passed; /* how many of those have gone on */
    Timer *quiet;
    bool echoes; /* a person is typing, so no word may be held back for long */
    bool holds_word;

    Buf unread;
    uint64_t missed; /* bytes that were dropped from `unread` since the last read */
} JobOutput;

/* Owns the descriptor. */
void job_output_open(JobOutput *output, int fd);
/* Passes on all that was written so far. With `close`, no more is read. */
void job_output_flush(JobOutput *output, bool close);
bool job_output_has_news(const JobOutput *output);
/* Moves what is unread to `out`, and returns how many bytes before it were dropped. */
uint64_t job_output_take(JobOutput *output, Buf *out);
void job_output_clear(JobOutput *output);
