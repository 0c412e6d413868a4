/* Runs one of the system's own programs on bytes in memory. */
#pragma once

#include "protocol/base/text.h"

typedef struct ToolRun {
    List argv; /* its first word is looked for in /usr/bin alone, where no sandbox can put one */
    const char *cwd; /* or NULL */
    Str in;          /* its stdin */
    Str second;      /* what it finds in the file TOOL_SECOND_FILE */
} ToolRun;

#define TOOL_SECOND_FILE "/proc/self/fd/3"

/* Appends its output, and returns its exit status, or -1. Its complaints are dropped. */
int system_tool_run(const ToolRun *run, Buf *out, Error *error);
