/* Finding the key that a person meant to type. */
#pragma once

#include "protocol/base/text.h"

/* The edits between two words, ignoring case. Swapping two neighbours is one edit. */
size_t suggest_distance(Str typed, const char *valid);
/* The nearest of `valid`, which must not be empty. */
const char *suggest_nearest(Str typed, List valid);
/* The end of a message about an unknown key: a question only if `nearest` is near. */
char *suggest_hint(Str typed, const char *nearest);
