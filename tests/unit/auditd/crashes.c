/* Nothing is lost or doubled, and no call stays open, whatever dies or fills up. */
#include "tests/unit/auditd/rig.h"

#define BEGIN "{\"tool_name\":\"write\",\"call_hash\":\"h\",\"tool_args\":{\"n\":1.50}}"
#define END "{\"result\":{\"status\":\"ok\"}}"

static size_t count_with_status(const char *status) {
    assert_int_equal(rig_command(LIST("export", "--status", status)), 0);
    return rig_count("\n");
}

/* auditd ignores SIGXFSZ, so to it this is a disk that fills. */
static void limit_files(rlim_t bytes) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    assert_int_equal(prlimit(rig.pid, RLIMIT_FSIZE, &limit, NULL), 0);
}

static void sync_eventually(const Peer *peer) {
    for (uint64_t since = clock_ms(); rig_sync(peer)[0]; usleep(10000))
        assert_true(clock_ms() - since < PATIENCE_MS);
}

TEST(writes_that_are_sent_again_are_stored_once) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a"), *person = rig_peer(ROLE_CLI, "ann", "");
    rig_record(broker, "call", "c1", END);
    rig_attach(broker, "c1", "only", str("bytes"));
    rig_write(broker, SPACE_HELD, "fx", "held");
    /* The loop does not run here, so the sender never hears that these were stored. */
    store_cancel(&(StoreWait *){store_sync(broker->store, rig_on_synced, NULL)});
    for (uint64_t since = clock_ms(); rig_command(LIST("show", "c1", "--attachment", "1")) != 0;)
        assert_true(clock_ms() - since < PATIENCE_MS);
    rig_stop(SIGKILL);
    assert_true(rig_start());
    assert_string_equal(rig_sync(broker), "");
    assert_int_equal(count_with_status("ok"), 1);
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "2")), 1);
    assert_string_equal(rig_read(person, SPACE_HELD, "", true), "/a:fx=held ");
}

TEST(killing_auditd_at_any_moment_keeps_every_record_in_order) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    unsigned seed = 1, count = 0;
    for (int round = 0; round < 15; round++) {
        for (int left = rand_r(&seed) % 400; left > 0; left--) {
            AUTO_FREE char *fields = xprintf("{\"n\":%u}", ++count);
            rig_record(broker, "view", NULL, fields);
        }
        store_cancel(&(StoreWait *){store_sync(broker->store, rig_on_synced, NULL)});
        usleep((useconds_t)rand_r(&seed) % 8000);
        if (rand_r(&seed) % 2)
            event_base_loop(loop(), EVLOOP_NONBLOCK);
        rig_stop(SIGKILL);
        assert_true(rig_start());
    }
    assert_string_equal(rig_sync(broker), "");
    assert_int_equal(rig_command(LIST("export")), 0);
    const char *line = buf_text(&rig.out);
    for (unsigned n = 1; n <= count; n++, line = strchr(line, '\n') + 1) {
        assert_int_equal(strtoul(line + strlen("{\"seq\":"), NULL, 10), n);
        assert_int_equal(strtoul(strstr(line, "\"n\":") + strlen("\"n\":"), NULL, 10), n);
    }
    assert_string_equal(line, "");
}

TEST(only_a_dead_senders_open_call_becomes_unknown) {
    Peer *dying = rig_peer(ROLE_BROKER, "ann", "/a"), *living = rig_peer(ROLE_BROKER, "ann", "/b");
    rig_record(dying, "call.begin", "open", BEGIN);
    rig_record(dying, "call.begin", "ended", BEGIN);
    rig_record(living, "call.begin", "running", BEGIN);
    assert_string_equal(rig_sync(dying), "");
    assert_string_equal(rig_sync(living), "");

    /* The order to recover reaches auditd ahead of the dead sender's last record. */
    kill(rig.pid, SIGSTOP);
    assert_int_equal(waitpid(rig.pid, &(int){0}, WUNTRACED), rig.pid);
    rig_recover();
    rig_record(dying, "call", "ended", END);
    store_free(steal(&dying->store));
    kill(rig.pid, SIGCONT);

    Peer *next = rig_peer(ROLE_BROKER, "ann", "/a");
    for (uint64_t since = clock_ms(); !rig_read(next, SPACE_DOUBT, "", true)[0];)
        assert_true(clock_ms() - since < PATIENCE_MS);
    assert_string_equal(buf_text(&rig.answer), "/a:h=open ");
    rig_stop(SIGKILL);
    assert_true(rig_start());
    assert_string_equal(rig_read(living, SPACE_DOUBT, "", true), "");
    rig_record(living, "call", "running", END);
    assert_string_equal(rig_sync(living), "");
    assert_int_equal(rig_stop(0), 0);
    assert_int_equal(count_with_status("ok"), 2);
    assert_int_equal(count_with_status("unknown"), 1);
    assert_int_equal(rig_count("\"call_id\":\"open\",\"user\":\"ann\""), 1);
    assert_int_equal(rig_count("\"tool_args\":{\"n\":1.50}"), 1);
}

TEST(when_the_supervisor_dies_auditd_finishes_the_log) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    rig_record(broker, "call.begin", "open", BEGIN);
    assert_string_equal(rig_sync(broker), "");
    rig_record(broker, "call", "other", END);
    store_cancel(&(StoreWait *){store_sync(broker->store, rig_on_synced, NULL)});
    assert_int_equal(rig_stop(0), 0);
    assert_int_equal(count_with_status("ok"), 1);
    assert_int_equal(count_with_status("unknown"), 1);
}

TEST(after_a_crash_of_everything_the_next_reader_ends_the_call) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    rig_record(broker, "call.begin", "open", BEGIN);
    assert_string_equal(rig_sync(broker), "");
    assert_int_equal(count_with_status("unknown"), 0);
    rig_stop(SIGKILL);
    store_free(steal(&broker->store));
    assert_int_equal(count_with_status("unknown"), 1);
    assert_true(rig_start());
    assert_string_equal(rig_read(rig_peer(ROLE_BROKER, "ann", "/a"), SPACE_DOUBT, "h", false),
                        "/a:h=open ");
    assert_int_equal(count_with_status("unknown"), 1);
}

TEST(a_full_disk_is_reported_and_loses_nothing) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    AUTO_FREE char *large = xprintf("{\"pad\":\"%*s\"}", (int)(2 * MIB), "");
    rig_write(broker, SPACE_PIN, "fx", "before");
    assert_string_equal(rig_sync(broker), "");

    /* state.db takes its half of the batch, and audit.db then fails, again and again. */
    limit_files(MIB);
    rig_attach(broker, "c1", "only", str("bytes"));
    rig_record(broker, "call.begin", "c1", large);
    assert_non_null(strstr(rig_sync(broker), "audit.db"));
    rig_record(broker, "call", "c1", END);
    rig_write(broker, SPACE_RUN, "task", "during");
    assert_non_null(strstr(rig_sync(broker), "audit.db"));
    assert_string_equal(rig_read(broker, SPACE_PIN, "", true), "/a:fx=before ");
    assert_non_null(strstr(rig_read(broker, SPACE_RUN, "", true), "audit.db"));

    limit_files(RLIM_INFINITY);
    sync_eventually(broker);
    assert_string_equal(rig_read(broker, SPACE_RUN, "", true), "/a:task=during ");
    assert_int_equal(rig_command(LIST("export")), 0);
    assert_int_equal(rig_count("\n"), 2);
    assert_int_equal(rig_count("{\"seq\":2,\"event\":\"call\""), 1);
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "1")), 0);
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "2")), 1);
}

TEST(a_full_queue_tells_its_owner_and_drops_nothing) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    AUTO_FREE char *value = xprintf("%*s", (int)(8 * MIB), "");
    size_t count = 0;
    for (; !store_full(broker->store); count++)
        rig_write(broker, SPACE_RUN, "large", value);
    assert_int_equal(count, STORE_MAX_QUEUED / (8 * MIB));
    rig_write(broker, SPACE_RUN, "large", "last");
    assert_string_equal(rig_read(broker, SPACE_RUN, "", true), "/a:large=last ");
    assert_false(store_full(broker->store));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(writes_that_are_sent_again_are_stored_once),
        RIG_TEST(killing_auditd_at_any_moment_keeps_every_record_in_order),
        RIG_TEST(only_a_dead_senders_open_call_becomes_unknown),
        RIG_TEST(when_the_supervisor_dies_auditd_finishes_the_log),
        RIG_TEST(after_a_crash_of_everything_the_next_reader_ends_the_call),
        RIG_TEST(a_full_disk_is_reported_and_loses_nothing),
        RIG_TEST(a_full_queue_tells_its_owner_and_drops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
