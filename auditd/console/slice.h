/*
 * A search, a short slice at a time. The page asks for the next slice, so however long the log is,
 * it fills in as answers come, and no request holds up another.
 */
#pragma once

#include "auditd/console/console.h"
#include "auditd/search/search.h"

/* Sets *full to end the slice after this record. */
typedef bool SliceVisit(void *context, const Found *found, bool *full, Error *error);

/*
 * Visits records that fit the request's parameters, but for those named in `own`. Adds to the open
 * object `first` and `last`, which are the log's bounds on seq, and `next` if there is more: the
 * value for `before` (newest first) or `after`. On failure it answers the request.
 */
bool slice_run(PageRequest *asked, List own, SliceVisit *each, void *context, Buf *out);

/* Gets a line of marks.h, in the place of the records that it stands for. */
typedef void SliceMark(void *context, Str line, bool *full);
/* slice_run() passes over records that are damaged or missing. This has `mark` called for them. */
bool slice_run_marking(PageRequest *asked, List own, SliceVisit *each, SliceMark *mark,
                       void *context, Buf *out);
