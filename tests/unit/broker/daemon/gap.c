/* A record that does not fit in a message is not lost in silence. */
#include "broker/daemon/core/broker.h"
#include "tests/unit/auditd/rig.h"

TEST(a_record_that_is_too_large_leaves_a_gap) {
    Peer *peer = rig_peer(ROLE_BROKER, "ann", "/a");
    SCOPED(Buf) fields = {0};
    broker.store = peer->store;
    buf_printf(&fields, "{\"text\":\"%*s\"}", (int)(16 * MIB), "");
    broker_record("view", (RecordOrigin){.run = "task"}, NULL, &fields);
    rig_record(peer, "view", NULL, "{}");
    assert_string_equal(rig_sync(peer), "");
    assert_int_equal(rig_stop(0), 0);

    assert_int_equal(rig_command(LIST("verify", "--json")), 0);
    assert_int_equal(rig_count("\"gap_count\":1,"), 1);
    assert_int_equal(rig_count("\"too_large\",\"message\":\"a view record was too large"), 1);
    assert_int_equal(rig_command(LIST("export", "--run", "task", "--event", "gap")), 0);
    assert_int_equal(rig_count("\n"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {RIG_TEST(a_record_that_is_too_large_leaves_a_gap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
