/* audit.db: records and receipts, which only retention removes, and which calls are open. */
#pragma once

#include "auditd/proof/seal.h"
#include "auditd/store/database.h"
#include "auditd/store/record.h"

extern const Schema trail_schema;

typedef struct Trail {
    Database *database;
    Seal seal;
    Buf line;
} Trail;

bool trail_open(Trail *trail, Error *error);
void trail_close(Trail *trail);
/* A `call.begin` opens a call for this origin, and a `call` closes it. */
bool trail_append(Trail *trail, uint64_t origin, const Record *record, Error *error);
/* Ends `fields`, and appends them as a record of auditd's own. */
bool trail_append_own(Trail *trail, const char *event, Buf *fields, Error *error);
/* Deletes what belongs to the records up to the seal's cut, and gives the space back. */
bool trail_remove_pruned(Trail *trail, Error *error);
/* Signs what was appended, and puts both on disk. See seal_sign() for `keep`. */
bool trail_commit(Trail *trail, bool keep, Error *error);
void trail_rollback(Trail *trail);
/* What a facet's column holds. It may point into `scratch`. */
Value trail_facet_value(const Json *facet, Buf *scratch);
