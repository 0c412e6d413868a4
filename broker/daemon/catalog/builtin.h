/* The definitions of the tools that Postern adds. No server's tool takes one of their names. */
#pragma once

#include "broker/daemon/catalog/catalog.h"

#define SEARCH_MAX_RESULTS 8

typedef enum Builtin {
    BUILTIN_NONE,
    BUILTIN_LIST,
    BUILTIN_SEARCH,
    BUILTIN_CALL,
    BUILTIN_HELD,
    BUILTIN_COMMAND,
    BUILTIN_JOB,
    BUILTINS
} Builtin;

Builtin builtin_named(const char *name);
Tool *builtin_tool(Builtin builtin);
