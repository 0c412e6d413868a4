#include "auditd/store/counts.h"

#include "protocol/ipc/call_status.h"
#include "protocol/ipc/health.h"
#include "protocol/ipc/histogram.h"
#include "protocol/json/splice.h"

/* Each name becomes a series in someone's database. Those past the limits share OTHER. */
#define MAX_NAMES 100
#define MAX_NAME_BYTES 128
#define OTHER "(other)"
#define MAX_TIME_MS 1e10
#define MAX_REPEATS 1e9

typedef struct Histogram {
    uint64_t buckets[BUCKETS], sum_us;
} Histogram;

/* Records that are counted by their kind alone. A NULL action is any. */
static const struct {
    const char *name, *event, *action;
} kinds[] = {
    {"host", "egress", "deny"},     {"program", "exec", "deny"},
    {"file", "process", "refused"}, {"approve", "approval", "approve"},
    {"deny", "approval", "deny"},   {"gaps", GAP_EVENT},
};

typedef struct AccountCounts {
    uint64_t records, calls[STATUSES], kinds[COUNT(kinds)];
    Histogram duration, wait;
    Map servers;  /* each to a count for every status */
    Map refusals; /* from `decided_by` to a count */
} AccountCounts;

static void clear_account(Str name UNUSED, void *value, void *context UNUSED) {
    AccountCounts *account = value;
    map_free_values(&account->servers);
    map_free_values(&account->refusals);
}

void counts_clear(Counts *counts) {
    map_each(&counts->accounts, clear_account, NULL);
    map_free_values(&counts->accounts);
    vec_clear(&counts->uncommitted);
}

static void *get_or_make(Map *map, Str key, size_t size) {
    void *value = map_get(map, key);
    if (!value)
        map_put(map, key, value = xalloc(size));
    return value;
}

/* A name with escapes is kept as the record spells it, and so stays valid JSON. */
static uint64_t *counters_named(Map *map, const Json *name, size_t count) {
    Str key = name->type == JSON_STRING ? json_raw(name) : str("\"(none)\"");
    uint64_t *known = map_get(map, key);
    if (!known && (map->count >= MAX_NAMES || key.len > MAX_NAME_BYTES ||
                   (name->escaped && memmem(key.data, key.len, "\\u", 2))))
        key = str("\"" OTHER "\"");
    return known ?: get_or_make(map, key, count * sizeof(uint64_t));
}

static void add(Counts *counts, uint64_t *counter, uint64_t amount) {
    vec_push(&counts->uncommitted, (Increment){counter, amount});
}

static void observe(Counts *counts, Histogram *histogram, double ms) {
    static const int bounds[] = {BUCKET_BOUNDS_MS};
    size_t bucket = 0;
    ms = MIN(MAX(ms, 0), MAX_TIME_MS);
    while (bucket < COUNT(bounds) && ms > bounds[bucket])
        bucket++;
    add(counts, &histogram->buckets[bucket], 1);
    add(counts, &histogram->sum_us, (uint64_t)(ms * 1000));
}

static void note_call(Counts *counts, AccountCounts *account, const Record *record) {
    size_t status = 0;
    while (status < STATUSES &&
           !json_string_is(&record->facets[FACET_STATUS], status_names[status]))
        status++;
    if (status == STATUSES)
        return;
    add(counts, &account->calls[status], 1);
    add(counts, counters_named(&account->servers, &record->facets[FACET_SERVER], STATUSES) + status,
        1);
    if (status == STATUS_DENIED)
        add(counts, counters_named(&account->refusals, &record->decided_by, 1), 1);
    const double waited = json_double(&record->waited_ms, 0);
    if (record->waited_ms.type == JSON_NUMBER)
        observe(counts, &account->wait, waited);
    if (record->facets[FACET_DURATION].type == JSON_NUMBER)
        observe(counts, &account->duration,
                json_double(&record->facets[FACET_DURATION], 0) - waited);
}

static void note_for(Counts *counts, const char *name, const Record *record) {
    AccountCounts *account = get_or_make(&counts->accounts, str(name), sizeof(AccountCounts));
    add(counts, &account->records, 1);
    if (streq(record->message.event, "call")) {
        note_call(counts, account, record);
        return;
    }
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (streq(record->message.event, kinds[i].event) &&
            (!kinds[i].action || json_string_is(&record->action, kinds[i].action)))
            add(counts, &account->kinds[i],
                kinds[i].action ? (uint64_t)MIN(MAX(json_double(&record->count, 1), 1), MAX_REPEATS)
                                : 1);
}

void counts_note(Counts *counts, const Record *record) {
    note_for(counts, "", record);
    if (record->message.user[0])
        note_for(counts, record->message.user, record);
}

void counts_commit(Counts *counts) {
    VEC_EACH (increment, &counts->uncommitted)
        *increment->counter += increment->amount;
    counts_rollback(counts);
}

void counts_rollback(Counts *counts) {
    counts->uncommitted.count = 0;
}

static void put_statuses(Buf *out, const uint64_t calls[STATUSES]) {
    buf_putc(out, '{');
    for (size_t i = 0; i < STATUSES; i++)
        if (calls[i])
            json_add_number(out, status_names[i], calls[i]);
    buf_putc(out, '}');
}

static void put_name(Buf *out, Str name) {
    json_put_comma(out);
    buf_put(out, name);
    buf_putc(out, ':');
}

static void add_server(Str name, void *calls, void *out) {
    put_name(out, name);
    put_statuses(out, calls);
}

static void add_refusals(Str name, void *count, void *out) {
    put_name(out, name);
    buf_put_number(out, *(const uint64_t *)count);
}

static void add_histogram(Buf *out, const char *key, const Histogram *histogram) {
    json_open(out, key, '{');
    json_add_number(out, "sum_us", histogram->sum_us);
    json_open(out, "buckets", '[');
    for (size_t i = 0; i < BUCKETS; i++) {
        json_put_comma(out);
        buf_put_number(out, histogram->buckets[i]);
    }
    buf_puts(out, "]}");
}

void counts_add_json(const Counts *counts, const char *name, Buf *out) {
    static const AccountCounts nothing;
    const AccountCounts *account = map_get(&counts->accounts, str(name));
    if (!account)
        account = &nothing;
    json_open(out, "counts", '{');
    json_add_number(out, "records", account->records);
    for (size_t i = 0; i < COUNT(kinds); i++)
        json_add_number(out, kinds[i].name, account->kinds[i]);
    json_put_key(out, "calls");
    put_statuses(out, account->calls);
    add_histogram(out, "duration", &account->duration);
    add_histogram(out, "wait", &account->wait);
    json_open(out, "servers", '{');
    map_each(&account->servers, add_server, out);
    buf_putc(out, '}');
    json_open(out, "refusals", '{');
    map_each(&account->refusals, add_refusals, out);
    buf_puts(out, "}}");
}
