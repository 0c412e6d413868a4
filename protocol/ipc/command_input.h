/* What a command is given on stdin, as the broker, the supervisor and the reviewer speak of it. */
#pragma once

#include "protocol/base/base.h"

/* Of a command's `stdin`, and of one write to a job. */
#define INPUT_MAX_BYTES (4 * MIB)

/* A set of these is a message's `input_flags`. */
typedef enum InputFlag {
    INPUT_OPEN = 1 << 0,     /* more may follow */
    INPUT_TERMINAL = 1 << 1, /* it is typed at a terminal, where keys edit the line */
} InputFlag;
