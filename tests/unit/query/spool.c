#include "tests/unit/unit.h"

#include "auditd/query/feed/spool.h"

/* Three runs, of which the last is short, and more bytes than stay in memory. */
#define ENTRIES 540000
#define GROUPS 200
/* A prime that does not divide ENTRIES, so that it reaches each number once. */
#define STRIDE 7919

static void more_than_memory_holds_comes_back_sorted(void **state UNUSED) {
    Spool *spool = spool_new();
    AUTO(Sorter) *sorter = sorter_new(spool);
    SCOPED(Buf) text = {0};
    const Entry *entry;
    Error error;
    for (int64_t i = 0; i < ENTRIES; i++) {
        int64_t place = i * STRIDE % ENTRIES;
        Entry next = {place / (ENTRIES / GROUPS), place % (ENTRIES / GROUPS), .type = ENTRY_WHOLE};
        if (place % 1000 == 0)
            assert_true(spool_put(spool, (Str){(char *)&place, sizeof(place)}, &next.text, &error));
        assert_true(sorter_add(sorter, &next, &error));
    }
    for (int64_t place = 0; place < ENTRIES; place++) {
        assert_true(sorter_next(sorter, &entry, &error) && entry);
        assert_int_equal(entry->group * (ENTRIES / GROUPS) + entry->seq, place);
        if (place % 1000 == 0) {
            assert_true(spool_get(spool, entry->text, &text, &error));
            assert_memory_equal(text.data, &place, sizeof(place));
        }
    }
    assert_true(sorter_next(sorter, &entry, &error) && !entry);
    spool_free(spool);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(more_than_memory_holds_comes_back_sorted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
