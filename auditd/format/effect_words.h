/* Plain words for the records of what a sandbox did: changes, programs and connections. */
#pragma once

#include "protocol/json/json.h"

/* Adds one sentence, which may hold control characters. False for a record of another kind. */
bool effect_words_put(Buf *out, const Json *record);
/* The same for one element of a record's `changes`. */
void effect_words_put_change(Buf *out, const Json *change);
