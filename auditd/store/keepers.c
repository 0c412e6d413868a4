#include "auditd/store/keepers.h"

#include "protocol/base/log.h"
#include "protocol/ipc/store.h"

/* A row's `workspace` is the config's path, and its `key` the setting. Its `user` says whether the
 * config stated the limit, or only had the default. */
#define STATED "stated"
#define DEFAULT "default"
#define NO_LIMIT INT64_MAX
#define ROWS " FROM state WHERE space = ?1 AND key = ?2"

static bool remember(Database *state, const char *config, const char *setting, int64_t limit,
                     bool stated, int64_t others, Error *error) {
    Value space = SQL_INT(SPACE_RETENTION), key = SQL_TEXT(setting), path = SQL_TEXT(config);
    int64_t known = 0;
    if (!database_number(state, "SELECT count(*)" ROWS " AND workspace = ?3",
                         VALUES(space, key, path), &known, error))
        return false;
    /* A config that only passes by must not stop the log's owner from lowering a limit later. */
    if (!known && others && (!stated || limit < others))
        return true;
    return database_change(state,
                           "DELETE" ROWS " AND (workspace = ?3 OR (?4 AND user = '" DEFAULT "'))",
                           VALUES(space, key, path, SQL_INT(stated && limit >= others)), error) &&
           database_change(
               state, "INSERT INTO state VALUES (?, ?, ?, ?, NULL, ?)",
               VALUES(SQL_TEXT(stated ? STATED : DEFAULT), space, path, key, SQL_INT(limit)),
               error) &&
           database_commit(state, error);
}

/* The widest limit of any other config, or 0. */
static bool find_others(Database *state, const char *config, const char *setting, int64_t limit,
                        int64_t *others, Error *error) {
    SCOPED(Rows)
    row = database_query(
        state, "SELECT value, workspace" ROWS " AND workspace != ?3 ORDER BY value DESC LIMIT 1",
        VALUES(SQL_INT(SPACE_RETENTION), SQL_TEXT(setting), SQL_TEXT(config)), error);
    *others = rows_next(&row) ? rows_int(&row, 0) : 0;
    if (*others > limit)
        log_line("the log keeps the wider audit.%s that it has from %s", setting,
                 rows_text(&row, 1)[0] ? rows_text(&row, 1) : "a start with no config");
    return !row.failed;
}

static uint64_t settle(Database *state, const char *config, const char *setting, uint64_t given,
                       bool stated) {
    int64_t limit = given ? (int64_t)MIN(given, (uint64_t)NO_LIMIT) : NO_LIMIT, others;
    Error error;
    if (!find_others(state, config, setting, limit, &others, &error)) {
        log_line("audit.%s prunes nothing for now: %s", setting, error.text);
        return 0;
    }
    if (!remember(state, config, setting, limit, stated, others, &error)) {
        log_line("cannot remember audit.%s: %s", setting, error.text);
        database_rollback(state);
    }
    return MAX(limit, others) == NO_LIMIT ? 0 : (uint64_t)MAX(limit, others);
}

Retention keepers_settle(Database *state, const Message_store_configure *config) {
    return (Retention){
        settle(state, config->path, "retentionDays", config->keep_ms, config->states_age),
        settle(state, config->path, "retentionBytes", config->max_bytes, config->states_size)};
}
