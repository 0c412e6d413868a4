/* What a program was refused at the boundary, gathered for a result. A zeroed one is empty. */
#pragma once

#include "protocol/ipc/message.h"

typedef struct Refusals {
    Buf words;    /* a line break before each sentence */
    Buf elements; /* of the JSON array `refused` */
    size_t count;
} Refusals;

/* A repeat is left out, and so are those past the first few. */
void refusals_add(Refusals *refusals, const Message_boundary_refused *refused);
/* Adds them to an object, unless there are none. */
void refusals_add_member(Buf *out, const char *key, const Refusals *refusals);
void refusals_clear(Refusals *refusals);
DEFINE_SCOPED(Refusals, refusals_clear)
