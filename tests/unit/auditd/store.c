/* What senders may store and read. */
#include "auditd/store/state.h"
#include "auditd/store/write_queue.h"
#include "tests/unit/auditd/rig.h"

#include "auditd/db/record.h"

static int run_sql(const char *file, const char *sql) {
    AUTO_FREE char *path = xprintf("%s/%s", rig.folder, file);
    sqlite3 *database;
    assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
    sqlite3_busy_timeout(database, PATIENCE_MS);
    int result = sqlite3_exec(database, sql, NULL, NULL, NULL);
    sqlite3_close(database);
    return result;
}

TEST(a_record_is_one_line_with_the_identity_of_its_link) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    store_record(broker->store, (Message_record){.event = "call",
                                                 .user = "forged",
                                                 .workspace = "/forged",
                                                 .run = "task",
                                                 .call_id = "c1",
                                                 .fields = str(" {\"n\":\r\n\t1.50} ")});
    rig_record(broker, "view", NULL, "{ }");
    rig_record(broker, "view", NULL, "{\"host\":\"peer\"}");
    assert_string_equal(rig_sync(broker), "");
    assert_int_equal(rig_command(LIST("export")), 0);
    assert_int_equal(rig_count("\n"), 3);
    assert_int_equal(rig_count("{\"seq\":1,\"event\":\"call\",\"event_id\":\""), 1);
    assert_int_equal(
        rig_count("Z\",\"workspace\":\"/a\",\"session_id\":\"task\",\"call_id\":\"c1\","
                  "\"user\":\"ann\",\"schema_version\":1,\"log_id\":\"postern/"),
        1);
    AUTO_FREE char *call = xprintf("\"host\":\"%s\",\"n\":   1.50}\n", record_this_host());
    AUTO_FREE char *view = xprintf("\"host\":\"%s\" }\n", record_this_host());
    AUTO_FREE char *peer = xprintf("\"log_host\":\"%s\",\"host\":\"peer\"}\n", record_this_host());
    assert_true(rig_count(call) == 1 && rig_count(view) == 1 && rig_count(peer) == 1);
}

TEST(state_is_kept_apart_by_user_workspace_and_space) {
    Peer *a = rig_peer(ROLE_BROKER, "ann", "/a"), *b = rig_peer(ROLE_BROKER, "ann", "/b");
    Peer *other = rig_peer(ROLE_BROKER, "bob", "/a"), *person = rig_peer(ROLE_CLI, "ann", "");
    rig_write(a, SPACE_PIN, "fx", "old");
    rig_write(a, SPACE_PIN, "fx", "1");
    rig_write(a, SPACE_PIN, "fx\xc3\xa9", "");
    rig_write(a, SPACE_PIN, "fy", "3");
    rig_write(a, SPACE_HELD, "fx", "4");
    rig_write(b, SPACE_PIN, "fx", "5");
    rig_write(other, SPACE_PIN, "fx", "6");
    assert_string_equal(rig_read(a, SPACE_PIN, "fx", false), "/a:fx=1 ");
    assert_string_equal(rig_read(a, SPACE_PIN, "fx", true), "/a:fx=1 /a:fx\xc3\xa9= ");
    assert_string_equal(rig_read(b, SPACE_PIN, "", true), "/b:fx=5 ");
    assert_string_equal(rig_read(other, SPACE_PIN, "", true), "/a:fx=6 ");
    assert_string_equal(rig_read(person, SPACE_PIN, "fx", false), "/a:fx=1 /b:fx=5 ");
    rig_write(person, SPACE_PIN, "fx", NULL);
    assert_string_equal(rig_read(person, SPACE_PIN, "fx", false), "/b:fx=5 ");
}

TEST(the_supervisor_saves_a_grant_and_a_person_removes_it) {
    Peer *supervisor = rig_peer(ROLE_SUPERVISOR, "root", ""),
         *person = rig_peer(ROLE_CLI, "ann", "");
    Peer *reviewer = rig_peer(ROLE_REVIEWER, "ann", "/a");
    rig_write(supervisor, SPACE_GRANT, "g", "rule");
    assert_string_equal(rig_sync(supervisor), "");
    assert_string_equal(rig_read(reviewer, SPACE_GRANT, "", true), "/a:g=rule ");
    rig_write(person, SPACE_GRANT, "g", NULL);
    assert_string_equal(rig_sync(person), "");
    assert_string_equal(rig_read(reviewer, SPACE_GRANT, "", true), "");
}

static const Message *next_but_health(Link *link) {
    const Message *message;
    while ((message = link_wait(link, PATIENCE_MS, IGNORE_ERROR)) &&
           message->type == MESSAGE_store_health)
        continue;
    return message;
}

static void expect_fault_of(Peer peer, const Message *message, const char *reason) {
    AUTO(Link) *link = link_new(rig_link(&peer), peer.role, ROLE_AUDITD, NULL);
    assert_true(link_send_message(link, message) && link_drain(link, PATIENCE_MS, IGNORE_ERROR));
    const Message *report = next_but_health(rig.link);
    assert_non_null(report);
    assert_int_equal(report->type, MESSAGE_peer_fault);
    assert_int_equal(report->peer_fault.origin, peer.origin);
    if (!strstr(report->peer_fault.fault, reason))
        fail_msg("the fault is: %s", report->peer_fault.fault);
    assert_null(next_but_health(link));
}

static void expect_fault(Role role, const Message *message, const char *reason) {
    expect_fault_of((Peer){NULL, role, 100 + role, "ann", "/a"}, message, reason);
}

TEST(a_sender_that_oversteps_is_cut_off_and_reported) {
    const char *role = "its role may not";
    expect_fault(ROLE_BROKER, MESSAGE_OF(state_write, 1, SPACE_GRANT), role);
    expect_fault(ROLE_BROKER, MESSAGE_OF(state_write, 1, SPACE_GRANT, .remove = true), role);
    expect_fault(ROLE_BROKER, MESSAGE_OF(state_write, 1, 99), role);
    expect_fault(ROLE_CLI, MESSAGE_OF(state_write, 1, SPACE_GRANT), role);
    expect_fault(ROLE_CLI, MESSAGE_OF(state_write, 1, SPACE_IDEMPOTENCY), role);
    expect_fault(ROLE_CLI, MESSAGE_OF(state_read, 1, SPACE_IDEMPOTENCY), role);
    expect_fault_of((Peer){NULL, ROLE_CLI, 7, "ann", "", .only_revokes = true},
                    MESSAGE_OF(state_write, 1, SPACE_PIN, .remove = true), role);
    expect_fault(ROLE_REVIEWER, MESSAGE_OF(state_read, 1, SPACE_RUN), role);
    LIST_EACH (event, LIST("approval", "retention", "forward", "heartbeat", "key", "ci", "token",
                           "egress", "run.agent", "other"))
        expect_fault(ROLE_BROKER, MESSAGE_OF(record, 1, .event = event, .fields = str("{}")), role);
    expect_fault(ROLE_REVIEWER, MESSAGE_OF(record, 1, .event = "call", .fields = str("{}")), role);
    expect_fault(ROLE_BROKER, MESSAGE_OF(record, 0, .event = "call", .fields = str("{}")), "turn");
    LIST_EACH (fields, LIST("", "[]", "{}\n{}", "{\"a\":1,\"a\":2}", "{\"\\u0075ser\":\"root\"}"))
        expect_fault(ROLE_BROKER, MESSAGE_OF(record, 1, .event = "call", .fields = str(fields)),
                     "malformed");
    assert_int_equal(rig_command(LIST("export")), 0);
    assert_int_equal(rig.out.len, 0);
}

TEST(what_has_expired_is_not_read_and_is_then_removed) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    store_write(broker->store, (Message_state_write){.key = "brief", .keep_ms = 1});
    store_write(broker->store, (Message_state_write){.key = "long", .keep_ms = UINT64_MAX});
    rig_record(broker, "call", "c1", "{}");
    rig_attach(broker, "c1", "old", str("1"));
    rig_attach(broker, "c1", "young", str("2"));
    assert_string_equal(rig_sync(broker), "");
    usleep(5000);
    assert_string_equal(rig_read(broker, SPACE_RUN, "", true), "/a:long= ");

    assert_int_equal(rig_stop(0), 0);
    assert_int_equal(run_sql("state.db", "UPDATE attachments SET expires = expires"
                                         " - 7 * 86400000 + iif(name = 'old', 0, 600000)"),
                     SQLITE_OK);
    assert_true(rig_start());
    assert_string_equal(rig_read(broker, SPACE_RUN, "", true), "/a:long= ");
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "old")), 1);
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "young")), 0);
}

TEST(an_attachment_may_have_32_mib_and_no_more) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    AUTO_FREE char *bytes = xalloc(STORE_MAX_ATTACHMENT + 1);
    Str max = {memset(bytes, 0xff, KIB), STORE_MAX_ATTACHMENT};
    assert_false(
        store_attachment(broker->store, (Message_attachment){.bytes = {bytes, max.len + 1}}));
    expect_fault(ROLE_BROKER, MESSAGE_OF(attachment, 1, .bytes = {bytes, max.len + 1}), "limit");
    rig_attach(broker, "c1", "large", max);
    rig_record(broker, "call", "c1", "{}");
    assert_string_equal(rig_sync(broker), "");
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "1")), 0);
    assert_true(str_equal(buf_str(&rig.out), max));
}

TEST(the_files_are_private_and_the_log_refuses_changes) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    store_record(broker->store,
                 (Message_record){.event = "call", .fields = str("{}"), .receipt = str("{}")});
    assert_string_equal(rig_sync(broker), "");
    LIST_EACH (name, LIST("audit.db", "audit.db-wal", "audit.db-shm", "state.db", "state.db-wal")) {
        AUTO_FREE char *path = xprintf("%s/%s", rig.folder, name);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 0777, 0600);
    }
    LIST_EACH (sql,
               LIST("UPDATE records SET line = ''", "DELETE FROM records",
                    "REPLACE INTO records SELECT * FROM records", "DELETE FROM receipts",
                    "UPDATE receipts SET receipt = ''", "REPLACE INTO receipts VALUES (1, '')"))
        assert_int_equal(run_sql("audit.db", sql), SQLITE_CONSTRAINT);
}

TEST(a_file_of_another_version_is_refused) {
    assert_int_equal(rig_stop(0), 0);
    LIST_EACH (file, LIST("audit.db", "state.db")) {
        assert_int_equal(run_sql(file, "PRAGMA user_version = 99"), SQLITE_OK);
        assert_false(rig_start());
        assert_int_equal(rig_stop(0), 1);
        bool is_log = streq(file, "audit.db");
        assert_int_equal(rig_command(LIST("export")), is_log);
        assert_int_equal(strstr(buf_text(&rig.err), "has format 99") != NULL, is_log);
        AUTO_FREE char *restore =
            xprintf("PRAGMA user_version = %d",
                    (streq(file, "audit.db") ? audit_log_schema : state_schema).version);
        assert_int_equal(run_sql(file, restore), SQLITE_OK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_record_is_one_line_with_the_identity_of_its_link),
        RIG_TEST(state_is_kept_apart_by_user_workspace_and_space),
        RIG_TEST(the_supervisor_saves_a_grant_and_a_person_removes_it),
        RIG_TEST(a_sender_that_oversteps_is_cut_off_and_reported),
        RIG_TEST(what_has_expired_is_not_read_and_is_then_removed),
        RIG_TEST(an_attachment_may_have_32_mib_and_no_more),
        RIG_TEST(the_files_are_private_and_the_log_refuses_changes),
        RIG_TEST(a_file_of_another_version_is_refused),
    };
    umask(0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
