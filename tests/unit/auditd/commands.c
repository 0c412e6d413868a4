/* `audit export` and `audit show`. */
#include "protocol/json/json.h"
#include "tests/unit/auditd/rig.h"

#define DELETION                                                                                   \
    "{\"client_type\":\"codex\",\"intent\":\"tidy\\u001b[2J\\nOutcome ok\",\"server\":\"files\","  \
    "\"tool_name\":\"remove\",\"tool_args\":{\"path\":\"a\xe2\x80\xae.c\"},\"permission_check\":"  \
    "{\"tool_allowed\":true,\"decided_by\":\"person\",\"approver\":\"bob\",\"via\":\"cli\"},"      \
    "\"side_effect\":{\"type\":\"file_delete\",\"target\":[\"/a/a.c\"]},"                          \
    "\"result\":{\"status\":\"tool_error\",\"sent\":true,\"duration_ms\":3.1}}"

static void fill_and_stop(void) {
    Peer *a = rig_peer(ROLE_BROKER, "ann", "/a"), *b = rig_peer(ROLE_BROKER, "cat", "/b");
    Peer *reviewer = rig_peer(ROLE_REVIEWER, "ann", "/a");
    rig_record(reviewer, "review", "c1", "{\"verdict\":\"unsafe\"}");
    assert_string_equal(rig_sync(reviewer), "");
    rig_attach(a, "c1", "2", str("mine"));
    store_record(a->store, (Message_record){.event = "call",
                                            .run = "task",
                                            .call_id = "c1",
                                            .fields = str(DELETION),
                                            .receipt = str("{\"content\":[\"marmot\",1.50]}")});
    assert_string_equal(rig_sync(a), "");
    rig_attach(b, "c1", "planted", str("theirs"));
    rig_record(b, "call", "c2", "{\"tool_name\":\"read\",\"result\":{\"status\":\"ok\"}}");
    assert_string_equal(rig_sync(b), "");
    assert_int_equal(rig_stop(0), 0);
}

static void expect_lines(List words, size_t count) {
    assert_int_equal(rig_command(words), 0);
    assert_int_equal(rig_count("\n"), count);
}

static void expect_parts(const Buf *output, List parts) {
    LIST_EACH (part, parts)
        if (!strstr(buf_text(output), part))
            fail_msg("no %s in:\n%s", part, buf_text(output));
}

TEST(export_filters) {
    fill_and_stop();
    expect_lines(LIST("audit", "export", "--json", "--config", "unused", "--format=jsonl"), 3);
    expect_lines(LIST("export", "--run", "task", "--since", "1h", "--until", "2999-01-01"), 3);
    expect_lines(LIST("export", "--until", "1h"), 0);
    expect_lines(LIST("export", "--since", "2999-01-01T10:00:00.5Z"), 0);
    expect_lines(LIST("export", "--user", "ann"), 2);
    expect_lines(LIST("export", "--call=c1"), 2);
    expect_lines(LIST("export", "--event", "call", "--workspace", "/b"), 1);
    expect_lines(LIST("export", "--tool", "' OR 1 --"), 0);
    expect_lines(LIST("export", "--server", "files", "--tool", "remove", "--status", "tool_error",
                      "--effect", "file_delete", "--approver", "bob"),
                 1);
}

TEST(a_long_export_has_each_record_once) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    for (int i = 0; i < 2000; i++)
        rig_record(broker, "call", "c", DELETION);
    assert_string_equal(rig_sync(broker), "");
    assert_int_equal(rig_stop(0), 0);
    expect_lines(LIST("export"), 2000);
    assert_int_equal(rig_command(LIST("show", "task", "--json")), 0);
    SCOPED(JsonDoc) doc = {0};
    const Json *records = json_get(json_parse(&doc, buf_str(&rig.out), IGNORE_ERROR), "records");
    assert_true(records && records->count == 2000);
}

TEST(a_failed_flush_fails_the_export_after_it_has_printed) {
    Peer *broker = rig_peer(ROLE_BROKER, "ann", "/a");
    rig_record(broker, "view", NULL, "{}");
    assert_string_equal(rig_sync(broker), "");
    rig.flush_problem = "the disk is full";
    assert_int_equal(rig_command(LIST("export")), 1);
    assert_int_equal(rig_count("\n"), 1);
    expect_parts(&rig.err, LIST("may be missing: the disk is full"));
}

TEST(wrong_usage_is_explained) {
    const List wrong[] = {
        LIST("audit"),
        LIST("rewrite"),
        LIST("export", "more"),
        LIST("verify", "a", "b"),
        LIST("key", "--key", "a"),
        LIST("export", "--format", "bundle", "--run", "a"),
        LIST("tail", "--format", "bundle"),
        LIST("export", "--bogus"),
        LIST("export", "--run"),
        LIST("export", "--json=yes"),
        LIST("export", "-f"),
        LIST("tail", "-x"),
        LIST("tail", "-n"),
        LIST("tail", "-nmany"),
        LIST("export", "--since", "soon"),
        LIST("export", "--since", "2026-02-30"),
        LIST("export", "--status", "fine"),
        LIST("export", "--run", "a", "--run", "b"),
        LIST("export", "--format", "xml"),
        LIST("show"),
        LIST("show", "a", "b"),
        LIST("show", "a", "--json", "--attachment", "1"),
    };
    for (size_t i = 0; i < COUNT(wrong); i++) {
        assert_int_equal(rig_command(wrong[i]), 2);
        expect_parts(&rig.err, LIST("postern audit: ", "usage:"));
    }
    expect_lines(LIST("export", "--state-dir", rig.folder), 0);
    expect_parts(&rig.err, LIST("nothing has been recorded"));
}

TEST(show_tells_a_call_and_keeps_foreign_text_as_text) {
    fill_and_stop();
    assert_int_equal(rig_command(LIST("show", "c1")), 0);
    expect_parts(&rig.out, LIST("remove on files", "tool_error after 3.1 ms, sent",
                                "ann through codex", "approver bob via cli", "file_delete: /a/a.c",
                                "verdict=\"unsafe\"", "tidy\\u{1b}[2J\\nOutcome ok", "a\\u{202e}.c",
                                "\"marmot\",", "1.50", "1  2 (image/png), 4 bytes"));
    assert_int_equal(rig_count("\x1b") + rig_count("\xe2\x80") + rig_count("planted"), 0);

    assert_int_equal(rig_command(LIST("show", "c1", "--json")), 0);
    SCOPED(JsonDoc) doc = {0};
    const Json *shown = json_parse(&doc, buf_str(&rig.out), IGNORE_ERROR);
    assert_non_null(shown);
    assert_int_equal(json_get(shown, "records")->count, 2);
    assert_int_equal(json_get(shown, "attachments")->count, 1);
    expect_parts(&rig.out, LIST("\"receipt\":{\"content\":[\"marmot\",1.50]}"));

    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "1")), 0);
    assert_string_equal(buf_text(&rig.out), "mine");
    assert_int_equal(rig_command(LIST("show", "c1", "--attachment", "2")), 1);
    assert_int_equal(rig_command(LIST("show", "absent")), 1);
    expect_parts(&rig.err, LIST("no call or run has the id absent"));
}

TEST(show_tells_a_run_of_one_workspace) {
    fill_and_stop();
    assert_int_equal(rig_command(LIST("show", "task")), 1);
    expect_parts(&rig.err, LIST("--workspace", "/a (ann)", "/b (cat)"));
    assert_int_equal(rig_command(LIST("show", "task", "--workspace", "/a")), 0);
    expect_parts(&rig.out, LIST("review", "c1  remove on files: tool_error", "1 call, 1 not ok"));
    assert_int_equal(rig_count("c2"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(export_filters),
        RIG_TEST(a_long_export_has_each_record_once),
        RIG_TEST(a_failed_flush_fails_the_export_after_it_has_printed),
        RIG_TEST(wrong_usage_is_explained),
        RIG_TEST(show_tells_a_call_and_keeps_foreign_text_as_text),
        RIG_TEST(show_tells_a_run_of_one_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
