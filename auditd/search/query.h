/* Which records a person wants, and in what order. search.h finds them. */
#pragma once

#include "protocol/base/text.h"

/* Those before FIELD_TARGET are columns of the same name, compared whole. */
typedef enum Field {
    FIELD_EVENT,
    FIELD_USER,
    FIELD_WORKSPACE,
    FIELD_SERVER,
    FIELD_TOOL,
    FIELD_STATUS,
    FIELD_EFFECT,
    FIELD_APPROVER,
    FIELD_RUN,
    FIELD_CALL,
    FIELD_TARGET,
    FIELD_CONTAINS,
    FIELD_HOST, /* the machine that wrote it */
    FIELD_LOG,  /* its `log_id` */
    FIELDS
} Field;

typedef enum Sort {
    SORT_OLDEST,
    SORT_NEWEST,
    SORT_DURATION, /* slowest first; records with no duration are left out */
} Sort;

/* Zeroed, it asks for every record, oldest first. */
typedef struct Query {
    char *wanted[FIELDS];
    bool has_since, has_until;
    int64_t since, until;  /* ms since 1970: from the one, and before the other */
    int64_t after, before; /* bounds on seq, each left out; 0 for none */
    int64_t limit;         /* 0 for none */
    Sort sort;
    bool exact; /* FIELD_CONTAINS is bytes of any length, and not a person's text */
    /* Borrowed. With it a search reads on past damage, and notes it here. Without, it fails at a
     * bad page, and checks no row. */
    struct Damage *damage;
} Query;

/* What query_set() takes: options, without their dashes. */
extern const List query_names;

bool query_set(Query *query, const char *name, const char *value, Error *error);
/* Whether it leaves any record out by its time or its fields. */
bool query_filters(const Query *query);
void query_clear(Query *query);
DEFINE_SCOPED(Query, query_clear)
