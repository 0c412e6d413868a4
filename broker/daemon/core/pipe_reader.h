/* Reads a process's output as it comes, so that it never blocks on a full pipe. */
#pragma once

#include "protocol/base/text.h"

typedef struct PipeReader PipeReader;

/* Owns the descriptor. */
PipeReader *pipe_reader_new(int fd, void (*data)(void *context, Str bytes), void *context);
/* While it is paused, the process blocks once the pipe is full. These two accept NULL. */
void pipe_reader_pause(PipeReader *reader, bool paused);
/* Hands over what can be read right now. */
void pipe_reader_drain(PipeReader *reader);
/* Hands over what can be read right now, then closes. */
void pipe_reader_free(PipeReader *reader);
