/* The order as a tool call meets it: rules, roles, deletions and grants. */
#include "protocol/policy/deletion.h"
#include "tests/unit/protocol/policy/world.h"

TEST(without_rules_a_read_passes_and_a_write_asks) {
    AUTO(World) *world = world_new(NULL);
    assert_decided(world, "write", NULL, EFFECT_ASK, "unmatched");
    assert_true(world->decision.grant_could_allow);
    assert_false(world->decision.about_data);
    world->read_only = true;
    assert_decided(world, "read", NULL, EFFECT_ALLOW, "read_only");
    assert_null(world->decision.reason);
    world->config.unmatched = UNMATCHED_DENY;
    assert_decided(world, "read", NULL, EFFECT_DENY, "unmatched");
    assert_null(world->proposal);
}

TEST(deny_beats_ask_and_ask_beats_allow_wherever_they_stand) {
    AUTO(World) *world =
        world_new(LIST("{'effect':'allow','server':'f*'}", "{'effect':'ask','tool':'write_*'}",
                       "{'effect':'deny','server':'files','tool':'write_raw'}",
                       "{'effect':'deny','server':'db'}", "{'effect':'deny','command':['edit']}"));
    assert_decided(world, "edit", NULL, EFFECT_ALLOW, "rule");
    assert_decided(world, "write_file", NULL, EFFECT_ASK, "rule");
    assert_contains(world->decision.reason, "config.json:2 (ask */write_*)");
    assert_null(world->proposal);
    assert_decided(world, "write_raw", NULL, EFFECT_DENY, "rule");
    assert_contains(world->decision.reason, "config.json:3 (deny files/write_raw)");
    world->config.mode = MODE_FULL;
    assert_decided(world, "write_file", NULL, EFFECT_ALLOW, "mode");
    assert_decided(world, "write_raw", NULL, EFFECT_DENY, "rule");
}

TEST(only_a_refusal_also_matches_the_listed_name) {
    AUTO(World) *world =
        world_new(LIST("{'effect':'deny','tool':'files__put'}", "{'effect':'deny','tool':'f*_get'}",
                       "{'effect':'allow','tool':'files__*'}"));
    world->server.prefix = "files__";
    assert_decided(world, "put", NULL, EFFECT_DENY, "rule");
    assert_decided(world, "get", NULL, EFFECT_ASK, "unmatched");
}

TEST(no_mode_loosens_a_guardrail) {
    AUTO(World) *world = world_new(NULL);
    world_add_rule(world, "{'effect':'deny','tool':'a'}")->guardrail = true;
    world_add_rule(world, "{'effect':'ask','tool':'b'}")->guardrail = true;
    world_add_rule(world, "{'effect':'allow'}");
    assert_decided(world, "a", NULL, EFFECT_DENY, "guardrail");
    assert_contains(world->decision.reason, "administrator");
    assert_decided(world, "b", NULL, EFFECT_ASK, "guardrail");
    world->config.mode = MODE_FULL;
    assert_decided(world, "a", NULL, EFFECT_DENY, "guardrail");
    assert_decided(world, "b", NULL, EFFECT_DENY, "guardrail");
}

TEST(steps_run_up_to_the_one_that_decides) {
    AUTO(World) *world = world_new(LIST("{'effect':'deny','tool':'a'}"));
    SCOPED(JsonDoc) doc = {0};
    Error error;
    decide(world, "a", NULL);
    const Json *steps = json_parse(&doc, str(world->decision.steps), &error);
    assert_int_equal(steps->count, 4);
    JSON_EACH (step, steps) {
        bool last = !json_after(steps, step);
        assert_true(json_string_is(json_get(step, "outcome"), last ? "deny" : "pass"));
        assert_int_equal(json_string_is(json_get(step, "detail"), world->decision.rule), last);
    }
}

TEST(roles_add_up_and_a_caller_with_none_gets_nothing) {
    AUTO(World) *world = world_new(LIST("{'effect':'allow'}"));
    assert_true(policy_lists(world_policy(world), NULL, "files", "write"));
    world_add_role(world, "admin", "{'users':['bob'],'groups':['wheel'],'servers':['*']}");
    assert_false(policy_lists(world_policy(world), NULL, "files", "read_file"));
    assert_decided(world, "read_file", NULL, EFFECT_DENY, "role");
    assert_contains(world->decision.reason, "user ann (none)");

    world_add_role(world, "reader", "{'groups':['staff'],'tools':{'files':['read_*']}}");
    world_add_role(world, "git", "{'users':['ann'],'servers':['git']}");
    assert_decided(world, "read_file", NULL, EFFECT_ALLOW, "rule");
    assert_decided(world, "write", NULL, EFFECT_DENY, "role");
    assert_contains(world->decision.reason, "(reader, git)");
    assert_true(policy_lists(world->policy, NULL, "git", "commit"));
    assert_false(policy_lists(world->policy, NULL, COMMAND_SERVER, COMMAND_TOOL));
    world_add_role(world, "all", "{'users':['*'],'tools':{'postern':['run_command']}}");
    assert_true(policy_lists(world_policy(world), NULL, COMMAND_SERVER, COMMAND_TOOL));
}

TEST(names_that_say_deletion) {
    LIST_EACH (name,
               LIST("delete_file", "removeUser", "bulk-delete", "DeleteHTMLFile", "DROP_TABLE",
                    "fs.rm", "deletefile", "s3Purge", "HTMLDelete", "git_prune"))
        if (!name_says(name).deletes)
            fail_msg("%s", name);
    LIST_EACH (name, LIST("list_deleted", "format", "model", "dropdown", "drag_and_drop",
                          "undelete", "delegate", ""))
        if (name_says(name).deletes)
            fail_msg("%s", name);
    assert_true(name_says("renameFile").moves);
    assert_false(name_says("remove").moves);
}

TEST(only_a_rule_that_names_a_deletion_allows_it) {
    AUTO(World) *world =
        world_new(LIST("{'effect':'allow'}", "{'effect':'allow','tool':'delete_*'}"));
    world_add_grant(world, "{'effect':'allow','server':'files','tool':'delete_row'}", NULL);
    world->read_only = true;
    assert_decided(world, "delete_row", NULL, EFFECT_ASK, "unmatched");
    assert_true(world->decision.deletion);
    assert_false(world->decision.grant_could_allow);
    assert_null(world->proposal);
    world_add_rule(world, "{'effect':'allow','tool':'delete_row'}");
    assert_decided(world, "delete_row", NULL, EFFECT_ALLOW, "rule");
    assert_contains(world->decision.rule, "config.json:3");

    world->server.deletes.given = true;
    strings_add(&world->server.deletes.names, "tidy");
    assert_decided(world, "delete_draft", NULL, EFFECT_ALLOW, "rule");
    assert_decided(world, "tidy", NULL, EFFECT_ASK, "unmatched");
    world->config.mode = MODE_FULL;
    assert_decided(world, "tidy", NULL, EFFECT_ALLOW, "mode");
}

static void assert_proposal(const World *world, const char *expected) {
    AUTO_FREE char *json = requote(expected);
    assert_non_null(world->proposal);
    assert_string_equal(world->proposal, json);
}

TEST(a_proposed_grant_is_narrow_and_holds_no_other_value) {
    AUTO(World) *world = world_new(NULL);
    decide(world, "write", "{'path':'src/a.c','content':'hunter2'}");
    assert_proposal(
        world,
        "{'effect':'allow','server':'files','tool':'write','args':{'path':{'under':'src'}}}");
    assert_null(strstr(world->decision.reason, "hunter2"));
    decide(world, "w*[?]", "{'token':'hunter2'}");
    assert_proposal(world, "{'effect':'allow','server':'files','tool':'w\\\\*\\\\[\\\\?]'}");
    world_add_grant(world, world->proposal, NULL);
    assert_decided(world, "w*[?]", NULL, EFFECT_ALLOW, "grant");
    assert_decided(world, "w*?", NULL, EFFECT_ASK, "unmatched");

    decide(world, "t", "{'cwd':'/ws','paths':['./~/a','alias/b']}");
    assert_proposal(world, "{'effect':'allow','server':'files','tool':'t','args':{"
                           "'cwd':{'under':'.'},'paths':{'under':['./~','private']}}}");
    decide(world, "t", "{'paths':['a/x','b/x','c/x','d/x','e/x','f/x','g/x','h/x','i/x']}");
    assert_null(world->proposal);
    decide(world, "t", "{'path':'${HOME}/x'}");
    assert_null(world->proposal);
}

TEST(the_rule_in_a_refusal_allows_the_call) {
    AUTO(World) *world = world_new(LIST("{'effect':'allow','args':{'path':{'under':'docs'}}}"));
    world->config.unmatched = UNMATCHED_DENY;
    LIST_EACH (tool, LIST("write", "delete")) {
        assert_decided(world, tool, "{'path':'src/a.c'}", EFFECT_DENY, "unmatched");
        assert_true(world->decision.about_data);
        assert_contains(world->decision.reason, "config.json:1 (allow */* if path under \"docs\")");
        world_add_rule(world, strchr(world->decision.reason, '{'));
        assert_decided(world, tool, "{'path':'src/a.c'}", EFFECT_ALLOW, "rule");
    }
}

TEST(a_refusal_quotes_neither_the_value_nor_the_rule_s_text) {
    AUTO(World) *world = world_new(LIST("{'effect':'deny','args':{'body':{'glob':'*hunter2*'}}}"));
    assert_decided(world, "post", "{'body':'it is hunter2'}", EFFECT_DENY, "rule");
    assert_contains(world->decision.reason, "if body glob");
    assert_null(strstr(world->decision.reason, "hunter2"));
    assert_null(strstr(world->decision.steps, "hunter2"));
    assert_decided(world, "post", "{'body':7}", EFFECT_DENY, "rule");
    assert_contains(world->decision.reason, "could not rule out");
}

TEST(a_grant_cannot_be_stretched) {
    AUTO(World) *world = world_new(NULL);
    decide(world, "write", "{'path':'src/a.c'}");
    world_add_grant(world, world->proposal, "run-1");
    assert_decided(world, "write", "{'path':'src/sub/b.c'}", EFFECT_ALLOW, "grant");
    assert_string_equal(world->decision.grant_id, "g0");
    assert_string_equal(world->decision.approver, "ann");
    assert_decided(world, "write", "{'path':'docs/b.c'}", EFFECT_ASK, "unmatched");
    assert_decided(world, "write", "{'path':'src/up/b.c'}", EFFECT_ASK, "unmatched");
    assert_decided(world, "write", "{'path':'src/a','output_path':'b'}", EFFECT_ASK, "unmatched");
    assert_decided(world, "edit", "{'path':'src/a.c'}", EFFECT_ASK, "unmatched");

    /* A folder that has become a link does not take its grant along. */
    world_add_grant(world, "{'effect':'allow','tool':'link','args':{'path':{'under':'alias'}}}",
                    NULL);
    assert_decided(world, "link", "{'path':'alias/x'}", EFFECT_ASK, "unmatched");

    world->scope = "run-2";
    assert_decided(world, "write", "{'path':'src/a.c'}", EFFECT_ASK, "unmatched");
    world->scope = "run-1";
    world->config.unmatched = UNMATCHED_DENY;
    assert_decided(world, "write", "{'path':'src/a.c'}", EFFECT_ALLOW, "grant");
    world_add_rule(world, "{'effect':'ask','tool':'write'}");
    assert_decided(world, "write", "{'path':'src/a.c'}", EFFECT_ASK, "rule");
}

TEST(a_malformed_grant_is_ignored) {
    AUTO(World) *world = world_new(NULL);
    const char *rest = "'id':'g','approver':'ann','rule':'{\\'effect\\':\\'allow\\'}'}";
    strings_add(&world->grants, "{");
    world_add_grant(world, "{'effect':'deny'}", NULL);
    world_add_grant(world, "{'effect':'allow','tol':'x'}", NULL);
    LIST_EACH (start, LIST("{'version':2,'scope':'workspace',", "{'version':1,'scope':'run',",
                           "{'version':1,'scope':'all',", "{'version':1,'scope':'workspace',")) {
        assert_decided(world, "write", NULL, EFFECT_ASK, "unmatched");
        AUTO_FREE char *saved = xprintf("%s%s", start, rest);
        strings_add_owned(&world->grants, requote(saved));
    }
    assert_decided(world, "write", NULL, EFFECT_ALLOW, "grant");
}

TEST(endless_tool_names_change_no_answer) {
    AUTO(World) *world = world_new(LIST("{'effect':'deny','tool':'*7'}"));
    for (int i = 0; i < 3000; i++) {
        AUTO_FREE char *tool = xprintf("%04000d", i);
        assert_int_equal(decide(world, tool, NULL), i % 10 == 7 ? EFFECT_DENY : EFFECT_ASK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_rules_a_read_passes_and_a_write_asks),
        cmocka_unit_test(deny_beats_ask_and_ask_beats_allow_wherever_they_stand),
        cmocka_unit_test(only_a_refusal_also_matches_the_listed_name),
        cmocka_unit_test(no_mode_loosens_a_guardrail),
        cmocka_unit_test(steps_run_up_to_the_one_that_decides),
        cmocka_unit_test(roles_add_up_and_a_caller_with_none_gets_nothing),
        cmocka_unit_test(names_that_say_deletion),
        cmocka_unit_test(only_a_rule_that_names_a_deletion_allows_it),
        cmocka_unit_test(a_proposed_grant_is_narrow_and_holds_no_other_value),
        cmocka_unit_test(the_rule_in_a_refusal_allows_the_call),
        cmocka_unit_test(a_refusal_quotes_neither_the_value_nor_the_rule_s_text),
        cmocka_unit_test(a_grant_cannot_be_stretched),
        cmocka_unit_test(a_malformed_grant_is_ignored),
        cmocka_unit_test(endless_tool_names_change_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
