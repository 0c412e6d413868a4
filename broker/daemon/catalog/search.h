/* Ranks tools against a query, locally, and the same way every time. */
#pragma once

#include "protocol/base/text.h"

/* Longer texts count up to here. */
#define SEARCH_MAX_QUERY_BYTES KIB
#define SEARCH_MAX_NAME_BYTES 256
#define SEARCH_MAX_TEXT_BYTES (16 * KIB)

typedef struct SearchIndex SearchIndex;

SearchIndex *search_index_new(void);
void search_index_free(SearchIndex *index);
DEFINE_AUTO(SearchIndex, search_index_free)
/* Starts a server's tools. Its name and instructions count a little for each of them. */
void search_index_begin(SearchIndex *index, Str server, Str instructions);
/* `item` is what a search returns for this tool. The texts are not kept. */
void search_index_add(SearchIndex *index, void *item, Str name, Str description);
/* Fills `best` with at most `limit` matches, best first, and returns how many. A tool that the
 * query names comes first, and equals keep the order in which they were added. */
size_t search_index_find(SearchIndex *index, Str query, void **best, size_t limit);
