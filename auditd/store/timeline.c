#include "auditd/store/timeline.h"

#include "auditd/store/health.h"
#include "protocol/base/clock.h"
#include "protocol/base/time_parse.h"
#include "protocol/ipc/store.h"
#include "protocol/json/splice.h"

#include <time.h>

#define CLOCK_FORMAT 1
#define SAVE_EVERY_MS 60000
#define HOUR_MS (DAY_MS / 24)
/* A shorter time without Postern is a holiday, and no news. */
#define NOTABLE_ABSENCE_MS (30 * DAY_MS)

/* The clock has the key "". A milestone has its log as the workspace, and its seq as the key. */
#define CLOCK_ROW "user = '' AND space = ?1 AND workspace = '' AND key = ''"
#define MILESTONES "user = '' AND space = ?1 AND workspace != ''"
#define SPACE SQL_INT(SPACE_CLOCK)

static struct {
    AgeClock clock;
    int64_t read_at, asleep; /* at the last reading: the monotonic clock, and all suspended time */
    uint64_t saved_at, committed_at;
} timeline;

static void advance(bool is_start) {
    struct timespec boot;
    clock_gettime(CLOCK_BOOTTIME, &boot);
    int64_t now = (int64_t)clock_ms(), asleep = boot.tv_sec * 1000 + boot.tv_nsec / 1000000 - now;
    age_clock_advance(&timeline.clock,
                      (ClockReading){.wall = (int64_t)clock_wall_ms(),
                                     .ran = is_start ? 0 : MAX(now - timeline.read_at, 0),
                                     .slept = MAX(asleep - timeline.asleep, 0),
                                     .is_start = is_start});
    timeline.read_at = now;
    timeline.asleep = asleep;
}

static void report_jump(const AgeClock *clock) {
    long long hours = (llabs(clock->lead) + HOUR_MS / 2) / HOUR_MS, days = (hours + 12) / 24;
    bool is_fresh = (clock->lead < 0 || clock->stepped) && clock->held < DAY_MS;
    if (hours == 0 || !(is_fresh || clock->lead >= NOTABLE_ABSENCE_MS)) {
        health_clear(CHECK_CLOCK);
        return;
    }
    AUTO_FREE char *problem =
        xprintf("the clock has jumped %s by %lld %s%s", clock->lead > 0 ? "ahead" : "back",
                hours < 48 ? hours : days,
                hours == 1   ? "hour"
                : hours < 48 ? "hours"
                             : "days",
                clock->lead > 0 && !clock->stepped ? ", or Postern was off for that long" : "");
    health_report(CHECK_CLOCK, HEALTH_CLOCK, problem,
                  "If the date is wrong, set it: nothing was removed because of the jump. If it is "
                  "right, do nothing: Postern accepts it once it has lasted");
}

const AgeClock *timeline_clock(void) {
    advance(false);
    report_jump(&timeline.clock);
    return &timeline.clock;
}

static bool save(Database *state, Error *error) {
    const AgeClock *clock = &timeline.clock;
    AUTO_FREE char *value = xprintf(
        "{\"version\":%d,\"now\":%lld,\"offset\":%lld,\"lead\":%lld,\"pending\":%lld,"
        "\"held\":%lld,\"stepped\":%d,\"stepped_since\":%d}",
        CLOCK_FORMAT, (long long)clock->now, (long long)clock->offset, (long long)clock->lead,
        (long long)clock->pending, (long long)clock->held, clock->stepped, clock->stepped_since);
    timeline.saved_at = clock_ms();
    return database_change(state, "INSERT OR REPLACE INTO state VALUES ('', ?, '', '', NULL, ?)",
                           VALUES(SPACE, SQL_BLOB(str(value))), error);
}

bool timeline_save_if_due(Database *state, Error *error) {
    return clock_ms() - timeline.saved_at < SAVE_EVERY_MS || save(state, error);
}

static int64_t member(const Json *saved, const char *key) {
    double number = json_double(json_get(saved, key), 0);
    return number > -1e16 && number < 1e16 ? (int64_t)number : 0;
}

/* Leaves `now` at 0 if there is none. */
static bool read_clock(Database *state, AgeClock *clock, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Rows)
    row = database_query(state, "SELECT value FROM state WHERE " CLOCK_ROW, VALUES(SPACE), error);
    const Json *saved =
        rows_next(&row) ? json_parse(&doc, rows_bytes(&row, 0), IGNORE_ERROR) : NULL;
    *clock = (AgeClock){0};
    if (member(saved, "version") == CLOCK_FORMAT)
        *clock = (AgeClock){member(saved, "now"),          member(saved, "offset"),
                            member(saved, "lead"),         member(saved, "pending"),
                            member(saved, "held"),         member(saved, "stepped"),
                            member(saved, "stepped_since")};
    return !row.failed;
}

typedef struct LogEnds {
    Error origin; /* "" if the log is new, or cannot be read */
    int64_t pruned, last;
} LogEnds;

static LogEnds read_ends(Database *audit_log) {
    LogEnds ends = {0};
    Error ignored;
    SCOPED(Rows) row = database_query(audit_log, "SELECT pruned, note FROM head", NULL, &ignored);
    if (!rows_next(&row))
        return ends;
    const char *note = rows_text(&row, 1);
    size_t length = strcspn(note, "\n");
    error_set(&ends.origin, "%.*s", (int)length, note);
    ends.pruned = rows_int(&row, 0);
    ends.last = strtoll(note + length, NULL, 10);
    return ends;
}

/* Of two times for one seq, the earlier is the better. */
static bool add_milestone(Database *state, const LogEnds *log, int64_t seq, int64_t time,
                          Error *error) {
    return !log->origin.text[0] ||
           database_change(state,
                           "INSERT INTO state VALUES ('', ?1, ?2, ?3, NULL, ?4) ON CONFLICT DO"
                           " UPDATE SET value = min(value, ?4)",
                           VALUES(SPACE, SQL_TEXT(log->origin.text), SQL_INT(seq), SQL_INT(time)),
                           error);
}

/* A time that goes back is not believed, nor one that the machine's clock has yet to reach. */
static bool adopt_checkpoints(Database *state, Database *audit_log, const LogEnds *log,
                              Error *error) {
    Error ignored;
    int64_t wall = (int64_t)clock_wall_ms(), latest = 0, noted = 0;
    SCOPED(Rows)
    rows = database_query(audit_log,
                          "SELECT size, time FROM checkpoints WHERE time <= ? ORDER BY size",
                          VALUES(SQL_INT(wall)), &ignored);
    for (int64_t size = 0; rows_next(&rows); size = rows_int(&rows, 0)) {
        if (size && rows_int(&rows, 1) >= noted + HOUR_MS) {
            if (!add_milestone(state, log, size, latest, error))
                return false;
            noted = rows_int(&rows, 1);
        }
        latest = MAX(latest, rows_int(&rows, 1));
    }
    /* A log that was never stopped in good order may have no kept checkpoint. */
    int64_t newest;
    database_number(audit_log, "SELECT time FROM records ORDER BY seq DESC LIMIT 1", NULL, &newest,
                    &ignored);
    timeline.clock.now = MAX(latest, MIN(newest, wall)) ?: wall;
    return true;
}

/* What the last auditd left without a milestone is as old as the clock that it saved. */
bool timeline_load(Database *state, Database *audit_log, Error *error) {
    LogEnds log = read_ends(audit_log);
    if (!read_clock(state, &timeline.clock, error))
        return false;
    bool noted =
        (timeline.clock.now || adopt_checkpoints(state, audit_log, &log, IGNORE_ERROR)) &&
        add_milestone(state, &log, log.last, age_clock_latest(&timeline.clock), IGNORE_ERROR);
    timeline.clock.now = timeline.clock.now ?: (int64_t)clock_wall_ms();
    advance(true);
    /* A full disk must not keep auditd from starting. */
    if (!noted || !save(state, IGNORE_ERROR) || !database_commit(state, IGNORE_ERROR))
        database_rollback(state);
    timeline.committed_at = clock_ms();
    return true;
}

bool timeline_commit(Database *state, Database *audit_log, uint64_t pause_ms, Error *error) {
    int64_t latest = age_clock_latest(timeline_clock());
    if (clock_ms() - timeline.committed_at < pause_ms)
        return true;
    LogEnds log = read_ends(audit_log);
    timeline.committed_at = clock_ms();
    if (save(state, error) && add_milestone(state, &log, log.last, latest, error) &&
        (!log.origin.text[0] ||
         database_change(
             state,
             "DELETE FROM state WHERE " MILESTONES
             " AND (workspace != ?2 OR CAST(key AS INTEGER) NOT BETWEEN ?3 AND ?4)",
             VALUES(SPACE, SQL_TEXT(log.origin.text), SQL_INT(log.pruned + 1), SQL_INT(log.last)),
             error)) &&
        database_commit(state, error))
        return true;
    database_rollback(state);
    return false;
}

bool timeline_last_aged(Database *state, Database *audit_log, uint64_t age_ms, int64_t *seq,
                        Error *error) {
    LogEnds log = read_ends(audit_log);
    return database_number(
        state,
        "SELECT max(CAST(key AS INTEGER)) FROM state WHERE " MILESTONES
        " AND workspace = ?2 AND value <= ?3",
        VALUES(SPACE, SQL_TEXT(log.origin.text), SQL_INT(timeline_clock()->now - (int64_t)age_ms)),
        seq, error);
}
