/* Rewrites an ECMA-262 regular expression for PCRE2, where the two differ. */
#pragma once

#include "protocol/runtime/text.h"

/* What makes single items of a pattern slow, for the meter in pattern.c. */
typedef struct EcmaTraits {
    size_t least_repeat; /* the largest n of any {n,m} */
    size_t wide_items;   /* the most non-ASCII members of any class; PCRE2 tries them in turn */
    bool backreferences;
} EcmaTraits;

bool ecma_translate(Str pattern, Buf *out, EcmaTraits *traits, Error *error);
