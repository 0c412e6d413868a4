/* What a run's records come to, for --fail-on and the job summary. */
#pragma once

#include "protocol/ipc/call_status.h"
#include "protocol/runtime/text.h"

#include <stdio.h>

typedef struct Rows {
    Buf text; /* of the first few */
    size_t count;
} Rows;

typedef struct Tally {
    size_t calls[STATUSES];
    Rows troubles, effects, hosts;
    Strings losses;
    char *intent; /* as it was recorded, without secrets */
} Tally;

/* Takes exported records, one on a line. */
bool tally_read(Tally *tally, FILE *records, Error *error);
void tally_put_markdown(const Tally *tally, Buf *out);
void tally_clear(Tally *tally);
DEFINE_SCOPED(Tally, tally_clear)

/* Foreign text for one line or table cell. It makes no markup, link or mention. */
void markdown_put_text(Buf *out, Str text);
