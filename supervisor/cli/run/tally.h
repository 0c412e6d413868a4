/* What a run's records come to, for --fail-on and the job summary. */
#pragma once

#include "protocol/base/text.h"
#include "protocol/ipc/call_status.h"
#include "supervisor/cli/changes/change_list.h"

#include <stdio.h>

typedef struct SummaryRows {
    Buf text; /* of the first few */
    size_t count;
} SummaryRows;

typedef struct RunTally {
    size_t calls[STATUSES];
    SummaryRows troubles, effects, hosts, programs, changes, refused_changes, pushes;
    char *change_counts;
    Strings losses;
    char *intent; /* as it was recorded, without secrets */
} RunTally;

/* Takes exported records, one on a line. */
bool tally_read(RunTally *tally, FILE *records, Error *error);
void tally_take_changes(RunTally *tally, const ChangeList *list);
void tally_put_markdown(const RunTally *tally, Buf *out);
void tally_clear(RunTally *tally);
DEFINE_SCOPED(RunTally, tally_clear)

/* Foreign text for one line or table cell. It makes no markup, link or mention. */
void markdown_put_text(Buf *out, Str text);
