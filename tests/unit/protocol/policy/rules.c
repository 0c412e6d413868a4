/* Reading rules and roles, their examples, and the rules about tools that cover commands. */
#include "protocol/policy/examples.h"
#include "protocol/policy/rule_match.h"
#include "tests/unit/protocol/policy/world.h"

static void assert_error(const RuleError *error, const Json *source, const char *at,
                         const char *says) {
    AUTO_FREE char *expected = requote(at);
    assert_contains(error->error.text, says);
    assert_true(error->at >= source && error->at < source + source->span);
    if (!starts_with(error->at->data, expected))
        fail_msg("\"%s\" points at %s", says, error->at->data);
}

static void bad(const char *text, const char *at, const char *says) {
    SCOPED(JsonDoc) doc = {0};
    RuleError error;
    const Json *source = parse(&doc, text);
    assert_null(rule_new(source, "", &error));
    assert_error(&error, source, at, says);
}

static void bad_args(const char *args, const char *at, const char *says) {
    AUTO_FREE char *text = xprintf("{'effect':'deny','args':%s}", args);
    bad(text, at, says);
}

TEST(a_typo_is_an_error_with_the_nearest_key) {
    bad("{'effect':'deny','tol':'x'}", "'tol'", "\"tool\"");
    bad("{'efect':'deny'}", "'efect'", "\"effect\"");
    bad("{'effect':'deny','command':['a'],'anyargs':['-f']}", "'anyargs'", "\"anyArg\"");
    bad("{'effect':'deny','examples':{'nomatch':[]}}", "'nomatch'", "\"noMatch\"");
    bad_args("{'path':{'undr':'src'}}", "'undr'", "\"under\"");
    bad_args("{'t':{'not_in':['a']}}", "'not_in'", "\"notIn\"");
    bad_args("{'t':{'IN':['a']}}", "'IN'", "\"in\"");
    bad_args("{'n':{'min':1,'mxa':2}}", "'mxa'", "\"max\"");
    bad_args("{'a':{'b':{'regx':'x'}}}", "'regx'", "\"a.b.regx\"");
}

TEST(a_rule_that_could_not_mean_what_it_says_is_an_error) {
    bad("[]", "[]", "must be an object");
    bad("{'tool':'x'}", "{", "\"effect\"");
    bad("{'effect':'block'}", "'block'", "\"deny\"");
    bad("{'effect':'deny','tool':''}", "''", "not empty");
    bad("{'effect':'deny','server':['a']}", "['a']", "string");
    bad("{'effect':'deny','command':'git push'}", "'git push'", "list of words");
    bad("{'effect':'deny','command':['git push']}", "['git", "its own string");
    bad("{'effect':'allow','command':[]}", "[]", "empty");
    bad("{'effect':'deny','anyArg':['-f']}", "['-f']", "needs a \"command\"");
    bad("{'effect':'deny','command':['a'],'tool':'b'}", "'b'", "two rules");
    bad_args("[1]", "[1]", "must be an object");
    bad_args("{'a':{}}", "{}", "tests nothing");
    bad_args("{'a':['x']}", "['x']", "\"in\"");
    bad_args("{'a':{'notIn':[]}}", "[]", "at least one");
    bad_args("{'a':{'in':[1,{}]}}", "{}", "expected a string");
    bad_args("{'a':'x\\u0000'}", "'x", "NUL");
    bad_args("{'a':{'min':'1'}}", "'1'", "number");
    bad_args("{'a':{'above':9,'below':1}}", "1}", "no number");
    bad_args("{'a':{'regex':'a('}}", "'a('", "offset 2");
    bad_args("{'a':{'under':'${HOME}/x'}}", "'$", "variable");
    bad("{'effect':'deny','tool':'a*','examples':{'match':[{}]}}", "{}", "needs a \"tool\"");
    bad("{'effect':'deny','examples':{'match':['ls']}}", "'ls'", "must be an object");
    bad("{'effect':'deny','command':['a'],'examples':{'match':[' ']}}", "' '", "no words");
}

TEST(a_bad_role_is_an_error) {
    SCOPED(JsonDoc) doc = {0};
    RuleError error;
    CallerRole role;
    const Json *source = parse(&doc, "{'user':['ann']}");
    assert_false(role_init(&role, str("r"), source, &error));
    assert_error(&error, source, "'user'", "\"users\"");
    source = parse(&doc, "{'users':['ann'],'servers':['a'],'tools':['x']}");
    assert_false(role_init(&role, str("r"), source, &error));
    assert_error(&error, source, "['x']", "map servers to tools");
}

static bool examples_hold(const char *rule_start, const char *examples, Error *error) {
    AUTO_FREE char *text = xprintf("%s,'examples':%s}", rule_start, examples);
    AUTO(World) *world = world_new(LIST(text));
    return rule_check_examples(world->config.rules.data[0], &world->config, "/ws", "/home/ann",
                               error);
}

TEST(examples_of_calls) {
    const char *rule = "{'effect':'allow','tool':'write','args':{'path':{'glob':'src/**'}}";
    Error error;
    assert_true(examples_hold(rule,
                              "{'match':[{'args':{'path':'/ws/src/a'}}],'noMatch':[{},"
                              "{'args':{'path':'src/../a'}},{'tool':'x','args':{'path':'src/a'}}]}",
                              &error));
    assert_false(examples_hold(rule, "{'match':[{'args':{'path':'~/src/a'}}]}", &error));
    assert_contains(error.text, "config.json:1");
    assert_contains(error.text,
                    "does not match its \"match\" example {\"args\":{\"path\":\"~/src/a");
    assert_false(examples_hold(rule, "{'noMatch':[{'args':{'path':'src/a'}}]}", &error));
    assert_contains(error.text, "matches its \"noMatch\"");
}

TEST(examples_of_commands) {
    const char *rule = "{'effect':'deny','command':['git','push'],'anyArg':['-f']";
    Error error;
    assert_true(examples_hold(
        rule, "{'match':['git  -C sub push -f',['git','push','-f']],'noMatch':['git push ui-fix']}",
        &error));
    assert_false(examples_hold(rule, "{'match':['git push']}", &error));
}

static bool covers_make(const char *text) {
    AUTO(World) *world = world_new(LIST(text));
    return rule_matches_run_command(world->config.rules.data[0], &world->ctx, "make all",
                                    "/ws/src");
}

TEST(an_allow_covers_commands_only_by_name) {
    assert_true(covers_make("{'effect':'deny'}"));
    assert_true(covers_make("{'effect':'ask','tool':'run_*'}"));
    assert_false(covers_make("{'effect':'deny','server':'files'}"));
    assert_false(covers_make("{'effect':'deny','command':['make']}"));
    assert_false(covers_make("{'effect':'allow'}"));
    assert_false(covers_make("{'effect':'allow','server':'postern'}"));
    assert_false(covers_make("{'effect':'allow','server':'*','tool':'run_command'}"));
    assert_true(covers_make("{'effect':'allow','server':'postern','tool':'run_command'}"));
    assert_true(
        covers_make("{'effect':'allow','tool':'run_command','args':{'cwd':{'under':'src'}}}"));
    assert_false(covers_make("{'effect':'deny','args':{'command':{'regex':'^git'}}}"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_typo_is_an_error_with_the_nearest_key),
        cmocka_unit_test(a_rule_that_could_not_mean_what_it_says_is_an_error),
        cmocka_unit_test(a_bad_role_is_an_error),
        cmocka_unit_test(examples_of_calls),
        cmocka_unit_test(examples_of_commands),
        cmocka_unit_test(an_allow_covers_commands_only_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
