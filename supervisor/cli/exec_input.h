/* The stdin of `postern exec -i` and `-t`, and the person's terminal behind it. */
#pragma once

#include "supervisor/cli/options.h"

#include <termios.h>

/* One that is zeroed, with `resized` at -1, passes nothing on. */
typedef struct ExecInput {
    bool wanted, begun, at_end, end_sent;
    bool is_data; /* no shell reads it, so it can go in larger pieces */
    Buf unsent;
    bool is_terminal, raw;
    struct termios saved;
    int resized; /* readable after a change of the terminal's size */
} ExecInput;

/* Adds what run_command needs to know to its arguments and its `_meta`. */
void exec_input_open(ExecInput *input, const Options *options, Buf *arguments, Buf *meta);
/* The command has started. From here on, keys such as Ctrl-C are its own. */
void exec_input_begin(ExecInput *input);
/* Puts the terminal back for a message of Postern's, or takes it again. */
void exec_input_suspend(const ExecInput *input, bool suspended);
/* What to watch before exec_input_read(), or -1. */
int exec_input_fd(const ExecInput *input);
void exec_input_read(ExecInput *input);
/* Adds the next piece to the arguments of a write, and its `_meta`. False if there is none. */
bool exec_input_take(ExecInput *input, Buf *arguments, Buf *meta);
/* The command reads no more. */
void exec_input_drop(ExecInput *input);
/* Adds `rows` and `columns`. */
void exec_input_add_size(const ExecInput *input, Buf *out);
/* It may be called again. */
void exec_input_close(ExecInput *input);
