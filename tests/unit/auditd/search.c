/* The index must find exactly what a scan finds, in the same order. */
#include "auditd/search/search.h"

#include "auditd/search/index.h"
#include "auditd/store/write_queue.h"
#include "protocol/base/time_parse.h"
#include "tests/unit/auditd/rig.h"

/* They reach into a second era of the index. */
#define RECORDS (BLOCK_RECORDS * 68 + 77)
#define QUERIES 100
#define RESTART_AFTER 1000
#define START_MS 1700000000000

typedef struct Row {
    int64_t seq, time;
    unsigned tool, folder, duration;
    bool failed;
} Row;

static Row rows[3][RECORDS]; /* in each Sort's order */
static unsigned seed = 8;

static unsigned pick(unsigned choices) {
    return (unsigned)rand_r(&seed) % choices;
}

/* Higher values are rarer, so some are missing from most blocks. */
static unsigned pick_skewed(void) {
    return (unsigned)__builtin_ctz(pick(1U << 12) | 1U << 12);
}

/* Some are UUIDs, of which several share a millisecond. */
static char *call_of(int64_t seq) {
    return xprintf(seq % 5 ? "01a2cb30-%04x-7000-8000-%012x" : "%x-%x", (unsigned)seq / 7,
                   (unsigned)seq);
}

static void fill(int from, int to) {
    Author author = {.origin = 1};
    SCOPED(WriteQueue) write_queue = {0};
    Error error;
    assert_true(write_queue_open(&write_queue, &error));
    for (int i = from; i < to; i++) {
        Row *row = &rows[SORT_OLDEST][i];
        AUTO_FREE char *call = call_of(i + 1);
        *row = (Row){i + 1,         START_MS + i * 10 + pick(300), pick_skewed(),
                     pick_skewed(), pick(40) << pick_skewed(),     pick(200) == 0};
        AUTO_FREE char *fields =
            xprintf("{\"tool_name\":\"t%u\",\"result\":{\"status\":\"%s\",\"duration_ms\":%u},"
                    "\"side_effect\":{\"type\":\"file_write\",\"target\":[\"/b\",\"/a/d%u/f.c\"]}}",
                    row->tool, row->failed ? "failed" : "ok", row->duration, row->folder);
        const Message_record record = {.serial = (uint64_t)row->seq,
                                       .time = (uint64_t)row->time,
                                       .event = "call",
                                       .user = "ann",
                                       .workspace = "/a",
                                       .run = i % 3 ? "one" : "other",
                                       .call_id = call,
                                       .caller = "",
                                       .fields = str(fields)};
        assert_true(write_queue_add_record(&write_queue, &author, &record, &error));
    }
    assert_true(write_queue_commit(&write_queue, &error));
}

/* Returns how many blocks are indexed after it. */
static int64_t catch_up_a_step(void) {
    AuditLog audit_log;
    Error error;
    int64_t end;
    assert_true(audit_log_open(&audit_log, &error) && audit_log_catch_up(&audit_log, &error));
    assert_true(index_end(audit_log.database, &end, &error));
    audit_log_close(&audit_log);
    return end;
}

static int compare_rows(const void *left, const void *right, void *sort) {
    const Row *a = left, *b = right;
    if (*(Sort *)sort == SORT_DURATION && a->duration != b->duration)
        return a->duration > b->duration ? -1 : 1;
    return (int)(*(Sort *)sort == SORT_OLDEST ? a->seq - b->seq : b->seq - a->seq);
}

static void check_one_query(Database *audit_log) {
    static const char *const spellings[] = {"/a/d%s", "d%s/f.c", "/a/d%s/*.c", "./d%s/"};
    SCOPED(Query) query = {.sort = pick(3), .limit = pick(2) ? pick(30) : 0};
    unsigned tool = pick(13), folder = pick(13);
    const char *spelling = spellings[pick(COUNT(spellings))], *gap = strstr(spelling, "%s");
    char **wanted = query.wanted;
    wanted[FIELD_TOOL] = pick(2) ? xprintf("t%u", tool) : NULL;
    wanted[FIELD_TARGET] =
        pick(3) ? NULL : xprintf("%.*s%u%s", (int)(gap - spelling), spelling, folder, gap + 2);
    wanted[FIELD_STATUS] = pick(6) ? NULL : xstrdup("failed");
    wanted[FIELD_RUN] = pick(6) ? NULL : xstrdup("other");
    int64_t call = pick(8) ? 0 : pick(RECORDS) + 1;
    wanted[FIELD_CALL] = call ? call_of(call) : NULL;
    query.has_since = !pick(3);
    query.has_until = !pick(3);
    query.since = START_MS + pick(RECORDS * 10);
    query.until = query.since + pick(RECORDS * 5);
    query.after = pick(4) ? 0 : pick(RECORDS);
    query.before = pick(4) ? 0 : pick(RECORDS);

    Error error;
    Found found;
    AUTO(Search) *search = search_new(audit_log, &query, &error);
    int64_t given = 0;
    assert_non_null(search);
    for (const Row *row = rows[query.sort]; row < rows[query.sort] + RECORDS; row++) {
        if ((call && row->seq != call) || (wanted[FIELD_TOOL] && row->tool != tool) ||
            (wanted[FIELD_TARGET] && row->folder != folder) ||
            (wanted[FIELD_STATUS] && !row->failed) || (wanted[FIELD_RUN] && row->seq % 3 != 1) ||
            (query.has_since && row->time < query.since) ||
            (query.has_until && row->time >= query.until) || row->seq <= query.after ||
            (query.before && row->seq >= query.before) || (query.limit && given++ >= query.limit))
            continue;
        assert_true(search_next(search, &found, &error));
        assert_int_equal(found.seq, row->seq);
        if (!pick(10))
            search_pause(search);
    }
    assert_true(search_next(search, &found, &error));
    assert_int_equal(found.seq, 0);
}

TEST(a_search_finds_what_a_scan_finds) {
    AUTO(Database) *audit_log = NULL;
    Error error;
    assert_int_equal(rig_stop(0), 0);
    assert_int_equal(chdir(rig.folder), 0);
    /* After a start in the midst of a block, the index stays behind until it is told to catch up.
     */
    fill(0, RESTART_AFTER);
    fill(RESTART_AFTER, RECORDS);
    for (Sort sort = SORT_NEWEST; sort <= SORT_DURATION; sort++)
        qsort_r(memcpy(rows[sort], rows[SORT_OLDEST], sizeof(rows[0])), RECORDS, sizeof(Row),
                compare_rows, &sort);
    assert_true(database_open_to_read(&audit_log_schema, &audit_log, &error));
    for (int steps = 0; catch_up_a_step() < RECORDS / BLOCK_RECORDS; steps++) {
        assert_in_range(steps, 0, 10);
        for (int i = 0; i < QUERIES / 10; i++)
            check_one_query(audit_log);
    }
    for (int i = 0; i < QUERIES; i++)
        check_one_query(audit_log);
    for (int64_t block = 0; block < RECORDS / BLOCK_RECORDS; block++) {
        bool whole;
        assert_true(index_check(audit_log, block, &whole, &error) && whole);
    }
    assert_int_equal(chdir("/"), 0);
}

TEST(times_are_read_as_people_write_them) {
    int64_t ms, today;
    LIST_EACH (text, LIST("2023-11-14T22:13:20Z", "2023-11-14 22:13:20",
                          "2023-11-15T00:13:20+02:00", "2023-11-14T17:13:20.000-0500")) {
        assert_true(time_parse(text, &ms));
        assert_int_equal(ms, START_MS);
    }
    LIST_EACH (text, LIST("", "last", "2h ago", "2023-02-30", "2023-11-14x", "mondays"))
        assert_false(time_parse(text, &ms));
    int weekday = 0;
    LIST_EACH (day, LIST("sunday", "Mon", "last Tuesday", "wed", "thursday", "friday", "sat")) {
        assert_true(time_parse(day, &ms) && time_parse("today", &today));
        assert_int_equal(gmtime(&(time_t){ms / 1000})->tm_wday, weekday++);
        assert_in_range(today - ms, DAY_MS, 7 * DAY_MS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_search_finds_what_a_scan_finds),
        cmocka_unit_test(times_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
