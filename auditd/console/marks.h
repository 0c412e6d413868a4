/*
 * What stands in a list for records that are not as they were written. A mark is a line of JSON
 * like a record's: `event` is "damage", `seq` to `last` are the records, and `fault` is
 *
 *     "edited"      its `text` fails its hash, or is no JSON any more
 *     "deleted"     the file is sound there, and has no such row
 *     "unreadable"  the file is damaged there
 *     "oversize"    it is whole, but has more values than the parser takes
 *     "absent"      a feed or a bundle lacks them
 */
#pragma once

#include "auditd/console/console.h"
#include "auditd/search/damage.h"
#include "auditd/search/query.h"

/* For a record that a search has lost, or that cannot be parsed. Sets *covered to all that the mark
 * stands for, within `bounds`. For rows that are gone, it adds nothing if the query is for another
 * period. */
void mark_lost(Buf *line, int64_t seq, SeqRange bounds, const Query *query, SeqRange *covered);
void mark_oversize(Buf *line, int64_t seq, int64_t time);
/* The marks that a copy of feeds has just before its rows in `places`, in the query's order. */
void marks_of_copy(Strings *lines, SeqRange places, const Query *query);
