/* A call's arguments, from the words of the command line. Both exit on wrong usage. */
#pragma once

#include "supervisor/cli/options.h"

/* From TOOL [JSON]: the object on one line, with every token as it was given. */
char *arguments_of_tool(const Options *options);
/* From COMMAND..., --cwd and --timeout: those of run_command. */
char *arguments_of_command(const Options *options);
