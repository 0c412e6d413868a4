#include "auditd/search/query.h"

#include "protocol/base/time_parse.h"
#include "protocol/ipc/call_status.h"

/* The fields come first, in their order. */
const List query_names = LIST("event", "user", "workspace", "server", "tool", "status", "effect",
                              "approver", "run", "call", "target", "contains", "host", "log",
                              "since", "until", "on", "after", "before", "limit", "sort");

static bool check_choice(const char *name, const char *value, List choices, Error *error) {
    SCOPED(Buf) all = {0};
    if (list_has(choices, value))
        return true;
    LIST_EACH (choice, choices)
        buf_printf(&all, "%s%s", all.len ? ", " : "", choice);
    return error_set(error, "--%s takes one of %s, not \"%s\"", name, buf_text(&all), value);
}

static bool set_field(Query *query, Field field, const char *value, Error *error) {
    const char *name = query_names[field];
    if (query->wanted[field])
        return error_set(error, "--%s is given twice", name);
    query->wanted[field] = xstrdup(value);
    if (field == FIELD_STATUS)
        return check_choice(name, value, status_names, error);
    return field != FIELD_EFFECT ||
           check_choice(name, value,
                        LIST("none", "file_write", "file_delete", "command", "external"), error);
}

static bool set_time(Query *query, const char *name, const char *value, Error *error) {
    bool since = !streq(name, "until"), until = !streq(name, "since");
    int64_t wall_ms;
    if (!time_parse(value, &wall_ms))
        return error_set(error,
                         "--%s takes an age such as 2h, a date such as 2026-01-15 or a day such as "
                         "yesterday or tuesday, not \"%s\"",
                         name, value);
    if ((since && query->has_since) || (until && query->has_until))
        return error_set(error, "--%s sets a time that is given twice", name);
    if (since && until) {
        query->since = wall_ms - wall_ms % DAY_MS;
        query->until = query->since + DAY_MS;
    } else {
        *(since ? &query->since : &query->until) = wall_ms;
    }
    query->has_since |= since;
    query->has_until |= until;
    return true;
}

static bool set_number(int64_t *number, const char *name, const char *value, Error *error) {
    size_t digits = strspn(value, "0123456789");
    *number = strtoll(value, NULL, 10);
    return (digits > 0 && digits < 19 && !value[digits] && (*number || streq(name, "after"))) ||
           error_set(error, "--%s takes a whole number above 0, not \"%s\"", name, value);
}

bool query_set(Query *query, const char *name, const char *value, Error *error) {
    for (Field field = 0; field < FIELDS; field++)
        if (streq(name, query_names[field]))
            return set_field(query, field, value, error);
    if (list_has(LIST("since", "until", "on"), name))
        return set_time(query, name, value, error);
    if (streq(name, "limit"))
        return set_number(&query->limit, name, value, error);
    if (streq(name, "after") || streq(name, "before"))
        return set_number(name[0] == 'a' ? &query->after : &query->before, name, value, error);
    if (!streq(name, "sort"))
        return error_set(error, "there is no option --%s", name);
    query->sort = streq(value, "duration") ? SORT_DURATION
                  : streq(value, "newest") ? SORT_NEWEST
                                           : SORT_OLDEST;
    return check_choice(name, value, LIST("oldest", "newest", "duration"), error);
}

bool query_filters(const Query *query) {
    for (Field field = 0; field < FIELDS; field++)
        if (query->wanted[field])
            return true;
    return query->has_since || query->has_until;
}

void query_clear(Query *query) {
    for (Field field = 0; field < FIELDS; field++)
        free(query->wanted[field]);
    *query = (Query){0};
}
