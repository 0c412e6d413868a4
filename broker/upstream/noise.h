/* What a server prints that is not MCP: logged at a bounded rate, and its end kept for diagnosis.
 */
#pragma once

#include "broker/tap.h"

typedef struct Noise {
    const char *server;
    Tap *tap;
    Buf line, tail;
    uint64_t window_ms;
    unsigned lines_in_window;
} Noise;

/* Starts over with a new process's stderr. */
void noise_listen(Noise *noise, int fd);
/* Reads what is left, and closes. The tail stays. */
void noise_stop(Noise *noise);
void noise_clear(Noise *noise);
void noise_log(Noise *noise, const char *source, Str line);
/* Appends a sentence with the redacted end of its stderr, if it printed anything. */
void noise_put_tail(const Noise *noise, Buf *out);
