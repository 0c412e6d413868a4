/* A plan as bytes, for its way from the process that makes it to the launcher. */
#pragma once

#include "supervisor/launcher/plan/plan.h"

void plan_encode(Buf *out, const Plan *plan);
/* Each reader takes from the start of `in`, adds to its result, and is false if `in` is garbled. */
bool plan_decode(Plan *plan, const LaunchSpec *launch, Str *in);

/* Its parts, for what travels with it. */
void pack_bytes(Buf *out, Str bytes);
bool unpack_bytes(Str *in, Buf *bytes);
void pack_strings(Buf *out, const Strings *strings);
bool unpack_strings(Str *in, Strings *strings);
