/* Rewrites an ECMA-262 regular expression for PCRE2, where the two differ. */
#pragma once

#include "protocol/base/text.h"

/* What makes single items of a pattern slow, for the meter in pattern.c. */
typedef struct EcmaTraits {
    size_t min_repeat; /* the largest n of any {n,m} */
    size_t wide_items; /* the most non-ASCII members of any class; PCRE2 tries them in turn */
    bool backreferences;
    bool negates; /* it has a group that can make the whole match by matching less itself */
} EcmaTraits;

/* With `possessive`, a group under * or + never gives back a round. */
bool ecma_translate(Str pattern, bool possessive, Buf *out, EcmaTraits *traits, Error *error);
