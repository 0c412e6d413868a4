/*
 * All that postern-console may ask `postern console` to run. That process reads what browsers send,
 * so nothing that it says is trusted: it names a request and gives NAME=VALUE pairs, and the
 * command line is made here.
 */
#pragma once

#include "supervisor/cli/options.h"

/* The first argument of a `postern` that answers a request. The request's name is the second. */
#define FOR_CONSOLE "--for-console"

/* What the console was started on. */
typedef struct ConsoleSource {
    const Options *options;
    const char *state_dir;
    Strings feeds; /* with --from */
} ConsoleSource;

typedef struct ConsoleCommand {
    const char *executable;
    Strings arguments;
    bool changes; /* so it must not be cut short */
} ConsoleCommand;

/* "--from" or "--read-only", if that keeps the console from the supervisor. Otherwise NULL. */
const char *console_restriction(const ConsoleSource *source);
/* Fails for an unknown request, a bad argument, or what this console may not do. */
bool console_command_make(ConsoleCommand *command, const ConsoleSource *source, const char *request,
                          List pairs, Error *error);
void console_command_clear(ConsoleCommand *command);
DEFINE_SCOPED(ConsoleCommand, console_command_clear)

/* The main() of such a command. `argv` starts at the request's name. */
int console_request_main(int argc, char **argv);
