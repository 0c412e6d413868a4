/* Finding the records of a Query, in bounded memory, while the log grows. */
#pragma once

#include "auditd/search/damage.h"
#include "auditd/search/scan.h"

typedef struct Search Search;

/* It sees the records that are there now. Both arguments must outlive it. */
Search *search_new(Database *audit_log, const Query *query, Error *error);
void search_free(Search *search);
DEFINE_AUTO(Search, search_free)

bool search_next(Search *search, Found *found, Error *error);
/* Ends the open read. Call it before any wait: a read that stays open makes auditd's WAL grow. */
void search_pause(Search *search);
/* The last seq that it can find. */
int64_t search_last(const Search *search);
/* How far it has got, from 0 to 1. */
double search_progress(const Search *search);
