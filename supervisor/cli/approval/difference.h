/* How one catalog of a server differs from another. */
#pragma once

#include "protocol/json/json.h"

/* One tool, one page of MCP Apps or, with a NULL `tool`, the instructions. A side that lacks it is
 * NULL. */
typedef struct Change {
    const Json *tool; /* its name */
    const Json *before, *after;
    bool is_app;
} Change;

typedef VEC(Change) Changes;
void changes_clear(Changes *changes);
DEFINE_SCOPED(Changes, changes_clear)

/* The changes point into both catalogs. Either may be NULL. */
void changes_find(Changes *changes, const Json *before, const Json *after);
/* Shows every value that differs, whole, under the keys that lead to it. */
void change_show(const Change *change);
void change_put_json(const Change *change, Buf *out);
