/* What a tool's name says that it does. */
#pragma once

#include <stdbool.h>

typedef struct NameSays {
    bool deletes, moves;
} NameSays;

/* Words end at anything but a letter, and where camelCase starts the next. */
NameSays name_says(const char *tool);
