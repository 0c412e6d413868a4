#include "auditd/search/related.h"

#include "auditd/db/record.h"
#include "auditd/search/search.h"
#include "protocol/base/map.h"
#include "protocol/base/time_parse.h"

/* Of each kind, before the call and after it. */
#define MAX_EACH_WAY 10
#define TRIES_WITHIN_MS ((int64_t)3600 * 1000)

typedef struct Hunt {
    Database *audit_log;
    Damage *damage;
    const Json *call;
    int64_t seq; /* of its row */
    Map found;   /* lines by seq, spelt so that they sort */
    JsonDoc doc;
} Hunt;

static const Json *member(const Json *record, const char *key) {
    const Json *checked = json_get(json_get(record, "permission_check"), key);
    return checked ? checked : json_get(record, key);
}

static bool want(Query *query, Field field, const Json *value) {
    query->wanted[field] = json_cstring(value);
    return query->wanted[field];
}

static bool collect(Hunt *hunt, const Query *query, const char *key, Error *error) {
    AUTO(Search) *search = search_new(hunt->audit_log, query, error);
    Found found;
    for (size_t count = 0; search && count < MAX_EACH_WAY;) {
        if (!search_next(search, &found, error))
            return false;
        if (!found.seq)
            break;
        /* The text alone could have come from an agent's arguments. */
        const Json *record = record_parse(&hunt->doc, found.line, IGNORE_ERROR);
        if (!str_equal(json_raw(member(record, key)), json_raw(member(hunt->call, key))) ||
            json_string_is(json_get(record, "event"), "call.begin") ||
            str_equal(json_raw(json_get(record, "call_id")),
                      json_raw(json_get(hunt->call, "call_id"))))
            continue;
        AUTO_FREE char *place = xprintf("%020lld", (long long)found.seq);
        free(map_put(&hunt->found, str(place), str_dup(found.line)));
        count++;
    }
    return search;
}

/* Finds the records that share the call's value of `key`. */
static bool follow(Hunt *hunt, const char *key, Error *error) {
    const Json *call = hunt->call, *value = member(call, key);
    AUTO_FREE char *timestamp = json_cstring(json_get(call, "timestamp"));
    SCOPED(Query) query = {.sort = SORT_NEWEST, .exact = true, .damage = hunt->damage};
    int64_t time, seq = hunt->seq;
    if (!value || !timestamp || !time_parse_date(timestamp, &time) ||
        !want(&query, FIELD_USER, json_get(call, "user")) ||
        !want(&query, FIELD_WORKSPACE, json_get(call, "workspace")))
        return true;
    if (!streq(key, "grant_id")) /* which is random, and may be older than `log_id` */
        want(&query, FIELD_LOG, json_get(call, "log_id"));
    query.wanted[FIELD_CONTAINS] = xprintf("\"%s\":%.*s", key, STR_FORMAT(json_raw(value)));
    if (streq(key, "grant_id")) {
        query.wanted[FIELD_EVENT] = xstrdup("approval");
    } else {
        query.has_since = query.has_until = true;
        query.since = time - TRIES_WITHIN_MS;
        query.until = time + TRIES_WITHIN_MS;
    }
    if (streq(key, "tool_args")) {
        want(&query, FIELD_RUN, json_get(call, "session_id"));
        want(&query, FIELD_SERVER, json_get(call, "server"));
        want(&query, FIELD_TOOL, json_get(call, "tool_name"));
    }
    query.before = seq;
    if (!collect(hunt, &query, key, error))
        return false;
    query.sort = SORT_OLDEST;
    query.before = 0;
    query.after = seq;
    return collect(hunt, &query, key, error);
}

static void take_line(Str place UNUSED, void *line, void *lines) {
    strings_add_owned(lines, line);
}

bool related_find(Database *audit_log, Damage *damage, const Json *call, int64_t seq,
                  Strings *lines, Error *error) {
    Hunt hunt = {audit_log, damage, call, seq};
    bool done = follow(&hunt, "approval", error) && follow(&hunt, "grant_id", error) &&
                follow(&hunt, "tool_args", error);
    map_each(&hunt.found, take_line, lines);
    map_clear(&hunt.found);
    json_doc_clear(&hunt.doc);
    return done;
}
