/* Hard limits on path arguments, in the mode that lifts everything else. */
#include "protocol/policy/path_args.h"
#include "tests/unit/protocol/policy/world.h"

#include <limits.h>

static World *open_world(void) {
    World *world = world_new(LIST("{'effect':'allow'}"));
    world->config.mode = MODE_FULL;
    return world;
}

static void refused(World *world, const char *tool, const char *arguments, const char *limit) {
    assert_decided(world, tool, arguments, EFFECT_DENY, "hard_limit");
    assert_contains(world->decision.rule, limit);
    assert_contains(world->decision.reason, limit);
    assert_true(world->decision.about_data);
}

#define passes(world, tool, arguments) assert_decided(world, tool, arguments, EFFECT_ALLOW, "mode")

TEST(paths_stay_in_the_roots) {
    AUTO(World) *world = open_world();
    refused(world, "write", "{'path':'out/x'}", "outside the server's roots");
    assert_string_equal(world->decision.targets.data[0], "/outside/x");
    assert_contains(world->decision.reason, "sandbox.write");
    refused(world, "write", "{'path':'../x'}", "outside the server's roots");
    refused(world, "write", "{'path':'/ws2/x'}", "outside the server's roots");
    refused(world, "write", "{'path':'out/../ws2'}", "outside the server's roots");
    refused(world, "write", "{'path':'deep/../../x'}", "outside the server's roots");
    refused(world, "write", "{'paths':['a','~/b']}", "outside the server's roots");
    assert_contains(world->decision.reason, "Path 2 of 2 in the argument \"paths\"");
    passes(world, "write", "{'path':'/way-in/new/file','paths':['new/file','']}");
    assert_int_equal(world->decision.targets.count, 2);
    assert_string_equal(world->decision.targets.data[0], "/ws/new/file");
}

TEST(only_a_read_may_name_a_read_only_root_or_an_outside_link) {
    AUTO(World) *world = open_world();
    refused(world, "copy", "{'source':'/data/x'}", "writable roots");
    refused(world, "touch", "{'path':'/way-in'}", "outside the server's roots");
    world->read_only = true;
    passes(world, "read", "{'path':'/data/x'}");
    passes(world, "list", "{'path':'/way-in'}");
    refused(world, "delete", "{'path':'/data/x'}", "writable roots");
}

TEST(protections_hold_for_every_form) {
    AUTO(World) *world = open_world();
    strings_add(&world->config.protect, "vault/keys");
    refused(world, "write", "{'path':'notes'}", ".env");
    assert_contains(world->decision.reason, "allowEnvFiles");
    refused(world, "write", "{'path':'.bashrc'}", ".bashrc");
    refused(world, "write", "{'path':'a/../.git/hooks/pre-commit'}", ".git/hooks");
    refused(world, "move_file", "{'source':'vault','destination':'b'}", "vault/keys");
    refused(world, "remove_tree", "{'path':'vault'}", "vault/keys");
    passes(world, "write", "{'path':'vault/other'}");
    world->read_only = true;
    refused(world, "read", "{'path':'~/.ssh/id_ed25519'}", "credentials");
    passes(world, "read", "{'path':'.git/config'}");
    passes(world, "list", "{'path':'vault'}");
}

TEST(usual_names_count_in_any_spelling_and_at_any_depth) {
    AUTO(World) *world = open_world();
    refused(world, "t", "{'file_path':'/x'}", "roots");
    refused(world, "t", "{'workingDirectory':'/x'}", "roots");
    refused(world, "t", "{'absolute-path':'/x'}", "roots");
    refused(world, "t", "{'path':'fine','Path':'/x'}", "roots");
    refused(world, "t", "{'edits':[{'path':'a'},{'path':'/x'}]}", "roots");
    assert_contains(world->decision.reason, "edits.path");
    refused(world, "t", "{'path':'http://host/../../../x'}", "roots");
    passes(world, "t", "{'path':'https://host/.env','content':'/x','cell':{'source':'/x'}}");
    passes(world, "t", "{'path':null,'file':3,'files':[{'name':'/x'}]}");
    world->server.sandbox.enabled = false;
    passes(world, "t", "{'path':'/x'}");
}

TEST(pathArgs_replaces_the_usual_names) {
    AUTO(World) *world = open_world();
    world->server.path_args.given = true;
    passes(world, "t", "{'path':'/x'}");
    strings_add(&world->server.path_args.names, "job.out");
    passes(world, "t", "{'path':'/x','job':[{'out':'a'},{'out':null}]}");
    refused(world, "t", "{'job':[{'out':['a','/x']}]}", "roots");
    refused(world, "t", "{'job':{'out':7}}", "cannot be judged");
    refused(world, "t", "{'job':{'out':{'to':'a'}}}", "cannot be judged");
    refused(world, "t", "{'job':{'out':'a','OUT':'b'}}", "cannot be judged");
}

TEST(what_cannot_be_resolved_is_refused) {
    AUTO(World) *world = open_world();
    refused(world, "t", "{'path':'loop/x'}", "cannot be judged");
    refused(world, "t", "{'path':'a\\u0000/../../x'}", "cannot be judged");

    SCOPED(JsonDoc) doc = {0};
    ToolCall call = {&world->server, "t", parse(&doc, "{'path':'a'}"), .writable = LIST("/ws")};
    policy_decide(world->policy, &call, &(Facts){.forms = LIST("/ws/a")}, &world->decision);
    assert_int_equal(world->decision.effect, EFFECT_DENY);
    policy_decide(world->policy, &call, &(Facts){0}, &world->decision);
    assert_int_equal(world->decision.effect, EFFECT_DENY);
}

static char *many_paths(const char *key, size_t count, int width) {
    SCOPED(Buf) text = {0};
    buf_printf(&text, "{'%s':[", key);
    for (size_t i = 0; i < count; i++)
        buf_printf(&text, "%s'%0*zu'", i ? "," : "", width, i);
    buf_puts(&text, "]}");
    return buf_take(&text);
}

TEST(the_number_and_length_of_paths_are_bounded) {
    AUTO(World) *world = open_world();
    AUTO_FREE char *max = many_paths("paths", PATH_ARGS_MAX, 1);
    AUTO_FREE char *one_more = many_paths("paths", PATH_ARGS_MAX + 1, 1);
    AUTO_FREE char *longest = many_paths("path", 1, PATH_MAX - 1);
    AUTO_FREE char *too_long = many_paths("path", 1, PATH_MAX);
    AUTO_FREE char *too_big = many_paths("paths", 600, 4000);
    AUTO_FREE char *for_a_rule = many_paths("where", 3000, 1);
    passes(world, "t", max);
    refused(world, "t", one_more, "too many paths");
    passes(world, "t", longest);
    refused(world, "t", too_long, "cannot be judged");
    assert_contains(world->decision.reason, "longer than 4095 bytes");
    assert_true(strlen(world->decision.reason) < 400);
    refused(world, "t", too_big, "too many paths");
    passes(world, "t", for_a_rule);
    world_add_rule(world, "{'effect':'deny','args':{'where':{'under':'private'}}}");
    refused(world, "t", for_a_rule, "too many paths");
}

TEST(most_calls_need_no_path_resolved) {
    AUTO(World) *world =
        world_new(LIST("{'effect':'deny','tool':'other','args':{'q':{'under':'src'}}}",
                       "{'effect':'deny','args':{'path':{'under':'src'}}}"));
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Strings) paths = {0};
    ToolCall call = {&world->server, "t", parse(&doc, "{'q':'a'}")};
    policy_paths(world_policy(world), &call, &paths);
    assert_int_equal(paths.count, 0);
    call.arguments = parse(&doc, "{'path':'a','file':'a'}");
    policy_paths(world->policy, &call, &paths);
    assert_int_equal(paths.count, 2);
}

TEST(a_link_cannot_pass_for_a_web_address) {
    AUTO(World) *world = world_new(LIST("{'effect':'allow'}"));
    assert_decided(world, "get", "{'path':'http://example.test/.env'}", EFFECT_ALLOW, "rule");
    assert_decided(world, "get", "{'path':'http://planted/.env'}", EFFECT_DENY, "hard_limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_cannot_pass_for_a_web_address),
        cmocka_unit_test(paths_stay_in_the_roots),
        cmocka_unit_test(only_a_read_may_name_a_read_only_root_or_an_outside_link),
        cmocka_unit_test(protections_hold_for_every_form),
        cmocka_unit_test(usual_names_count_in_any_spelling_and_at_any_depth),
        cmocka_unit_test(pathArgs_replaces_the_usual_names),
        cmocka_unit_test(what_cannot_be_resolved_is_refused),
        cmocka_unit_test(the_number_and_length_of_paths_are_bounded),
        cmocka_unit_test(most_calls_need_no_path_resolved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
