/* BM25F over an inverted index. A server's texts are indexed once, not once for each tool. */
#include "broker/daemon/catalog/search.h"

#include "broker/daemon/catalog/search_terms.h"
#include "protocol/base/map.h"

#include <assert.h>
#include <math.h>

#define SATURATION 1.2 /* BM25's k1 */
#define NAME_WEIGHT 3.0
#define SERVER_WEIGHT 1.0
#define INSTRUCTIONS_WEIGHT 0.1

typedef enum SearchField {
    FIELD_NAME,
    FIELD_TEXT, /* a description, or instructions */
    FIELDS,
} SearchField;

/* How well the whole query spells a tool's name. This outranks any score. */
typedef enum Naming {
    NAMING_NONE,
    NAMING_FOLDED,
    NAMING_EXACT,
} Naming;

typedef struct Posting {
    uint32_t owner; /* a tool or a server, by number */
    uint16_t count[FIELDS];
} Posting;
typedef VEC(Posting) Postings;

typedef struct Term {
    Postings tools, servers;
} Term;

typedef struct IndexedItem {
    void *item;
    uint32_t length[FIELDS]; /* in terms */
} IndexedItem;

typedef struct Range {
    size_t first, end;
} Range;

struct SearchIndex {
    VEC(IndexedItem) tools;
    VEC(Range) servers;
    Map terms, exact_names, folded_names; /* each to a Term */
    size_t total_length[FIELDS];
};

typedef struct Adding {
    SearchIndex *index;
    bool server;
    SearchField field;
    uint32_t length;
} Adding;

typedef struct Candidate {
    double score;
    double frequency; /* of the term at hand */
    Naming naming;
} Candidate;

typedef struct ToolQuery {
    const SearchIndex *index;
    Candidate *candidates; /* one for each tool */
    VEC(size_t) touched;   /* those with a frequency */
    Map seen;
} ToolQuery;

SearchIndex *search_index_new(void) {
    return NEW(SearchIndex);
}

static void term_free(Str text UNUSED, void *value, void *context UNUSED) {
    Term *term = value;
    vec_clear(&term->tools);
    vec_clear(&term->servers);
    free(term);
}

static void terms_clear(Map *terms) {
    map_each(terms, term_free, NULL);
    map_clear(terms);
}

void search_index_free(SearchIndex *index) {
    if (!index)
        return;
    terms_clear(&index->terms);
    terms_clear(&index->exact_names);
    terms_clear(&index->folded_names);
    vec_clear(&index->tools);
    vec_clear(&index->servers);
    free(index);
}

static Term *term_for(Map *terms, Str text) {
    Term *term = map_get(terms, text);
    if (!term) {
        term = NEW(Term);
        map_put(terms, text, term);
    }
    return term;
}

static Posting *posting_for(Postings *postings, size_t owner) {
    if (postings->count > 0 && postings->data[postings->count - 1].owner == owner)
        return &postings->data[postings->count - 1];
    return vec_push(postings, (Posting){.owner = (uint32_t)owner});
}

static void add_term(Str text, void *context) {
    Adding *adding = context;
    SearchIndex *index = adding->index;
    Term *term = term_for(&index->terms, text);
    Posting *posting = adding->server ? posting_for(&term->servers, index->servers.count)
                                      : posting_for(&term->tools, index->tools.count);
    posting->count[adding->field]++; /* a text has fewer than two terms for each byte */
    adding->length++;
}

static uint32_t add_field(SearchIndex *index, bool server, SearchField field, Str text) {
    Adding adding = {index, server, field};
    size_t max = field == FIELD_NAME ? SEARCH_MAX_NAME_BYTES : SEARCH_MAX_TEXT_BYTES;
    terms_each(str_head(text, max), add_term, &adding);
    return adding.length;
}

static void add_name(SearchIndex *index, Str name) {
    SCOPED(Buf) folded = {0};
    terms_put_folded(&folded, name);
    if (name.len > 0)
        posting_for(&term_for(&index->exact_names, name)->tools, index->tools.count);
    if (folded.len > 0)
        posting_for(&term_for(&index->folded_names, buf_str(&folded))->tools, index->tools.count);
}

void search_index_begin(SearchIndex *index, Str server, Str instructions) {
    add_field(index, true, FIELD_NAME, server);
    add_field(index, true, FIELD_TEXT, instructions);
    vec_push(&index->servers, (Range){index->tools.count, index->tools.count});
}

void search_index_add(SearchIndex *index, void *item, Str name, Str description) {
    assert(index->servers.count > 0);
    name = str_head(name, SEARCH_MAX_NAME_BYTES);
    add_name(index, name);
    /* People and prompts also know "files__read" as "read". */
    const char *joint = name.len ? memmem(name.data, name.len, "__", 2) : NULL;
    if (joint)
        add_name(index, (Str){joint + 2, name.len - (size_t)(joint + 2 - name.data)});

    IndexedItem entry = {.item = item};
    entry.length[FIELD_NAME] = add_field(index, false, FIELD_NAME, name);
    entry.length[FIELD_TEXT] = add_field(index, false, FIELD_TEXT, description);
    for (SearchField field = 0; field < FIELDS; field++)
        index->total_length[field] += entry.length[field];
    vec_push(&index->tools, entry);
    index->servers.data[index->servers.count - 1].end++;
}

/* A count, weighed down where the field is longer than most. */
static double field_frequency(const SearchIndex *index, const Posting *posting, SearchField field) {
    static const double slope[FIELDS] = {[FIELD_NAME] = 0.5, [FIELD_TEXT] = 0.75}; /* BM25's b */
    if (posting->count[field] == 0)
        return 0;
    double mean = (double)index->total_length[field] / (double)index->tools.count;
    double length = index->tools.data[posting->owner].length[field];
    return posting->count[field] / (1 - slope[field] + slope[field] * length / mean);
}

static void add_frequency(ToolQuery *query, size_t tool, double frequency) {
    if (query->candidates[tool].frequency == 0)
        vec_push(&query->touched, tool);
    query->candidates[tool].frequency += frequency;
}

static void add_servers(ToolQuery *query, const Term *term, SearchField field, double frequency) {
    VEC_EACH (posting, &term->servers) {
        Range range = query->index->servers.data[posting->owner];
        for (size_t tool = range.first; posting->count[field] && tool < range.end; tool++)
            add_frequency(query, tool, frequency);
    }
}

/* Words that would make a small catalog match any sentence. They are given as stems. */
static bool is_filler(Str term) {
    AUTO_FREE char *spaced = xprintf(" %.*s ", STR_FORMAT(term));
    return strstr(" a an and for i is it me my of or that th thi to with ", spaced);
}

static void score_term(Str text, void *context) {
    ToolQuery *query = context;
    const SearchIndex *index = query->index;
    Term *term = map_get(&index->terms, text);
    if (!term || is_filler(text) || map_put(&query->seen, text, term))
        return;
    VEC_EACH (posting, &term->tools)
        add_frequency(query, posting->owner,
                      NAME_WEIGHT * field_frequency(index, posting, FIELD_NAME) +
                          field_frequency(index, posting, FIELD_TEXT));
    add_servers(query, term, FIELD_NAME, SERVER_WEIGHT);
    /* Instructions that mention one tool must not make its name look common. */
    size_t direct = query->touched.count;
    add_servers(query, term, FIELD_TEXT, INSTRUCTIONS_WEIGHT);

    double having = (double)(direct ?: query->touched.count);
    double rarity = log(1 + ((double)index->tools.count - having + 0.5) / (having + 0.5));
    VEC_EACH (tool, &query->touched) {
        Candidate *candidate = &query->candidates[*tool];
        candidate->score += rarity * candidate->frequency / (SATURATION + candidate->frequency);
        candidate->frequency = 0;
    }
    query->touched.count = 0;
}

static void mark_named(ToolQuery *query, const Map *names, Str name, Naming naming) {
    const Term *term = map_get(names, name);
    if (term)
        VEC_EACH (posting, &term->tools)
            query->candidates[posting->owner].naming = naming;
}

static bool is_better(const Candidate *a, const Candidate *b) {
    return a->naming != b->naming ? a->naming > b->naming : a->score > b->score;
}

static size_t pick_best(const ToolQuery *query, void **best, size_t limit) {
    const SearchIndex *index = query->index;
    const Candidate *all = query->candidates;
    AUTO_FREE size_t *order = xalloc((limit + 1) * sizeof(size_t));
    size_t count = 0;
    for (size_t tool = 0; tool < index->tools.count; tool++) {
        if (!is_better(&all[tool], &(Candidate){0}))
            continue;
        size_t place = count;
        for (; place > 0 && is_better(&all[tool], &all[order[place - 1]]); place--)
            order[place] = order[place - 1];
        order[place] = tool;
        count += count < limit;
    }
    for (size_t i = 0; i < count; i++)
        best[i] = index->tools.data[order[i]].item;
    return count;
}

size_t search_index_find(SearchIndex *index, Str query, void **best, size_t limit) {
    Str text = str_head(query, SEARCH_MAX_QUERY_BYTES);
    AUTO_FREE Candidate *candidates = xalloc(index->tools.count * sizeof(Candidate));
    ToolQuery state = {index, candidates};
    SCOPED(Buf) folded = {0};
    terms_each(text, score_term, &state);
    terms_put_folded(&folded, text);
    mark_named(&state, &index->folded_names, buf_str(&folded), NAMING_FOLDED);
    mark_named(&state, &index->exact_names, text, NAMING_EXACT);
    vec_clear(&state.touched);
    map_clear(&state.seen);
    return pick_best(&state, best, MIN(limit, index->tools.count));
}
