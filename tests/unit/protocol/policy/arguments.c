/* Each test on an argument, as an allow and as a deny. */
#include "tests/unit/protocol/policy/world.h"

/* An UNSURE value matches the deny and not the allow. So do SOME of several. */
typedef enum Expect {
    NO,
    UNSURE,
    SOME = UNSURE,
    YES
} Expect;

static bool matches(const char *effect, const char *tests, const char *tool,
                    const char *arguments) {
    AUTO_FREE char *rule = xprintf("{'effect':'%s','tool':'%s','args':%s}", effect, tool, tests);
    AUTO(World) *world = world_new(LIST(rule));
    decide(world, tool, arguments);
    if (streq(world->decision.decided_by, "hard_limit"))
        fail_msg("%s: %s", arguments, world->decision.reason);
    return streq(world->decision.decided_by, "rule");
}

static void check_tool(const char *tool, const char *tests, const char *arguments, Expect expect) {
    bool allow = matches("allow", tests, tool, arguments);
    bool deny = matches("deny", tests, tool, arguments),
         ask = matches("ask", tests, tool, arguments);
    if (allow != (expect == YES) || deny != (expect != NO) || ask != deny)
        fail_msg("%s on %.200s: allow %d, deny %d, ask %d", tests, arguments, allow, deny, ask);
}

static void check(const char *tests, const char *arguments, Expect expect) {
    check_tool("write", tests, arguments, expect);
}

TEST(equality_is_by_value_and_type) {
    check("{'a':'x'}", "{'a':'x'}", YES);
    check("{'a':{'equals':'x'}}", "{'\\u0061':'\\u0078'}", YES);
    check("{'a':'x'}", "{'a':'X'}", NO);
    check("{'a':1}", "{'a':1.0}", YES);
    check("{'a':true}", "{'a':false}", NO);
    check("{'a':null}", "{'a':null}", YES);
    check("{'a':true}", "{'a':'true'}", UNSURE);
    check("{'a':1}", "{'a':null}", UNSURE);
    check("{'a':'x'}", "{'a':{'b':'x'}}", UNSURE);
    check("{'a':'x'}", "{'a':'x\\u0000y'}", UNSURE);
    check("{'a':'x'}", "{'a':'\\ud800'}", UNSURE);
    check("{'a':'x','b':2}", "{'a':'x','b':3}", NO);
    check("{'a':'x','b':2}", "{'a':5,'b':3}", NO);
    check("{'in':'x','glob':1}", "{'in':'x','glob':1}", YES);
}

TEST(another_spelling_of_a_uri_escapes_no_deny) {
    const char *hr = "{'u':{'glob':'wiki://hr/**'}}", *ctx = "{'u':{'glob':'https://a.test/*'}}";
    check(hr, "{'u':'wiki://hr/pay%20scale'}", YES);
    check(hr, "{'u':'wiki://%68r/pay'}", UNSURE);
    check(hr, "{'u':'wiki://hr%2Fpay'}", UNSURE);
    check(hr, "{'u':'wiki://HR/pay'}", UNSURE);
    check(hr, "{'u':'wiki://hr/%2e%2e/sales'}", UNSURE);
    check(hr, "{'u':'wiki://sales/pay%20scale'}", NO);
    check(ctx, "{'u':'HTTPS://A.test:443/x'}", UNSURE);
    check(ctx, "{'u':'https://me@a.test./x'}", UNSURE);
    check(ctx, "{'u':'https://a.test:8443/x'}", NO);
    check("{'u':{'regex':'^https://a[.]test'}}", "{'u':'https://a.test@b.test/'}", UNSURE);
    check("{'u':{'notIn':['note:hr']}}", "{'u':'note:%68r'}", UNSURE);
    check("{'u':'note:a%20b'}", "{'u':'note:a%20b'}", YES);
    check("{'u':{'glob':'note:a%20*'}}", "{'u':'note:a%20b'}", YES);
    check("{'u':{'glob':'Fix: *'}}", "{'u':'Fix: 100% of it'}", YES);
}

TEST(lists_of_choices) {
    check("{'t':{'in':['a',2]}}", "{'t':2}", YES);
    check("{'t':{'in':['a',2]}}", "{'t':'b'}", NO);
    check("{'t':{'in':['a',2]}}", "{'t':true}", UNSURE);
    check("{'t':{'notIn':['orders']}}", "{'t':'users'}", YES);
    check("{'t':{'notIn':['orders']}}", "{'t':'orders'}", NO);
    check("{'t':{'notIn':['orders']}}", "{'t':7}", UNSURE);
    check("{'t':{'notIn':['orders']}}", "{'t':'orders\\u0000'}", UNSURE);
}

TEST(a_missing_argument_matches_only_a_deny_with_notIn) {
    check("{'t':'x'}", "{}", NO);
    check("{'t':'x'}", NULL, NO);
    check("{'t':{'min':1}}", "{'u':5}", NO);
    check("{'t':{'notIn':['a']}}", "{}", UNSURE);
    check("{'t':{'notIn':['a']}}", NULL, UNSURE);
    check("{'t':{'notIn':['a']}}", "{'t':[]}", UNSURE);
    check("{'o.t':{'notIn':['a']}}", "{'o':[{'t':'a'},{}]}", UNSURE);
}

TEST(ranges_are_exact) {
    check("{'n':{'min':1,'max':10}}", "{'n':1}", YES);
    check("{'n':{'min':1,'max':10}}", "{'n':1e1}", YES);
    check("{'n':{'min':1,'max':10}}", "{'n':10.00000000000000000001}", NO);
    check("{'n':{'min':1,'max':10}}", "{'n':-5}", NO);
    check("{'n':{'above':1,'below':3}}", "{'n':1}", NO);
    check("{'n':{'above':1,'below':3}}", "{'n':2}", YES);
    check("{'n':{'above':1,'below':3}}", "{'n':3}", NO);
    check("{'n':{'max':9007199254740992}}", "{'n':9007199254740993}", NO);
    check("{'n':{'max':10}}", "{'n':'5'}", UNSURE);
}

TEST(globs_and_regexes_on_text) {
    check("{'b':{'glob':'fix/*'}}", "{'b':'fix/a/b'}", YES);
    check("{'b':{'glob':['main','v?']}}", "{'b':'v2'}", YES);
    check("{'b':{'glob':'fix/*'}}", "{'b':'main'}", NO);
    check("{'b':{'glob':'https://h/v1/*'}}", "{'b':'https://h/v1/../admin'}", UNSURE);
    check("{'b':{'glob':'*'}}", "{'b':5}", UNSURE);
    check("{'q':{'regex':'(?i)^select '}}", "{'q':'SELECT 1'}", YES);
    check("{'q':{'regex':'^\\\\p{L}+$'}}", "{'q':'caf\\u00e9'}", YES);
    check("{'q':{'regex':'^[a-z]+$'}}", "{'q':'abc\\n'}", NO);
    check("{'q':{'regex':'a','glob':'*z'}}", "{'q':'ab'}", NO);
    check("{'q':{'regex':'a'}}", "{'q':false}", UNSURE);
}

static char *repeated(char letter, size_t count, const char *end) {
    AUTO_FREE char *run = memset(xalloc(count + 1), letter, count);
    return xprintf("{'q':'%s%s'}", run, end);
}

TEST(a_regex_that_runs_out_of_steps_cannot_judge) {
    AUTO_FREE char *short_run = repeated('a', 40, "!");
    AUTO_FREE char *long_run = repeated('a', 200000, "!");
    check("{'q':{'regex':'^(a+)+$'}}", short_run, UNSURE);
    check("{'q':{'regex':'[a-z]*[0-9]'}}", long_run, UNSURE);
    check("{'q':{'regex':'^a*!$'}}", long_run, YES);
    check("{'q':{'regex':'ab|[0-9]'}}", long_run, NO);
}

TEST(arrays_need_every_element_or_one) {
    check("{'t':'a'}", "{'t':['a','a']}", YES);
    check("{'t':'a'}", "{'t':['b',['a']]}", SOME);
    check("{'t':'a'}", "{'t':['b','c']}", NO);
    check("{'t':'a'}", "{'t':[]}", NO);
    check("{'t':'a'}", "{'t':['a',[]]}", SOME);
    check("{'t':'a'}", "{'t':['b',3]}", UNSURE);
}

TEST(arguments_at_any_depth) {
    check("{'o':{'force':true}}", "{'o':{'force':true}}", YES);
    check("{'o.force':true}", "{'o':{'force':true}}", YES);
    check("{'o':{'id':{'max':3}}}", "{'o':[{'id':1},{'id':2}]}", YES);
    check("{'o.id':{'max':3}}", "{'o':[{'id':1},{'id':9}]}", SOME);
    check("{'o.id':{'max':3}}", "{'o':[{'id':1},{}]}", SOME);
    check("{'o.id':1}", "{'o.id':1}", YES);
    check("{'o.id':1}", "{'o.id':1,'o':{'id':2}}", SOME);
    check("{'o.id':1}", "{'o':'{\\'id\\':1}'}", UNSURE);
    check("{'o.id':1}", "{'other':{'id':1},'oo':1}", NO);
}

TEST(a_key_that_a_server_may_read_as_the_same_cannot_be_judged) {
    check("{'task':'a'}", "{'task':'a','Task':'b'}", UNSURE);
    check("{'task':'a'}", "{'TASK':'b'}", UNSURE);
    check("{'task':'a'}", "{'ta\\u017f\\u212a':'b'}", UNSURE);
    check("{'task':'a'}", "{'task\\u0000x':'b'}", UNSURE);
    check("{'o.id':1}", "{'o':{'id':1},'O':{'id':2}}", UNSURE);
    check("{'task':'a'}", "{'task':'a','tasks':'b'}", YES);
}

TEST(under_compares_resolved_paths) {
    const char *src = "{'path':{'under':'src'}}";
    check(src, "{'path':'src/new/file.c'}", YES);
    check(src, "{'path':'/ws/docs/../src/x'}", YES);
    check(src, "{'path':'/way-in/src/x'}", YES);
    check(src, "{'path':'src'}", YES);
    check(src, "{'path':'src2/x'}", NO);
    check(src, "{'path':'src/../x'}", NO);
    check(src, "{'path':'src/up/x'}", UNSURE);
    check(src, "{'path':'deep/../x'}", UNSURE); /* src/a/x to the kernel, and x to Node */
    check(src, "{'path':'https://host/src'}", UNSURE);
    check("{'path':{'under':['docs','${workspace}/src']}}", "{'path':['src/a','docs/b']}", YES);
    check("{'path':{'under':'alias'}}", "{'path':'private/key'}", YES);
    check("{'path':{'under':'loop'}}", "{'path':'x'}", UNSURE);
    check("{'where':{'under':'~/notes'}}", "{'where':'/home/ann/notes/a'}", YES);
    check("{'where':{'under':'src'}}", "{'where':'loop/x'}", UNSURE);
    check("{'where':{'under':'src'}}", "{'where':7}", UNSURE);
}

TEST(moving_a_folder_touches_all_below_it) {
    check_tool("move_file", "{'source':{'under':'a/keys'}}", "{'source':'a'}", UNSURE);
    check_tool("write", "{'source':{'under':'a/keys'}}", "{'source':'a'}", NO);
}

TEST(other_tests_on_a_path_see_it_resolved) {
    check("{'path':'a.txt'}", "{'path':'./x/../a.txt'}", YES);
    check("{'path':{'notIn':['a.txt']}}", "{'path':'/ws/a.txt'}", NO);
    check("{'path':{'glob':'src/*.c'}}", "{'path':'/ws/src/a.c'}", YES);
    check("{'path':{'glob':'src/*.c'}}", "{'path':'src/x/a.c'}", NO);
    check("{'path':{'glob':'src/**/*.c'}}", "{'path':'src/x/y/a.c'}", YES);
    check("{'path':{'glob':'src/**'}}", "{'path':'src/../a.c'}", NO);
    check("{'path':{'glob':'/ws/src/**'}}", "{'path':'src/a.c'}", YES);
    check("{'path':{'glob':'*.pem'}}", "{'path':'a/b/key.pem'}", YES);
    check("{'path':{'glob':'**/ws/**'}}", "{'path':'a'}", NO);
    check("{'path':{'glob':'private/*'}}", "{'path':'private/a/b'}", UNSURE);
    check("{'path':{'glob':'private/*'}}", "{'path':'alias/a'}", YES);
    check("{'path':{'regex':'^src/'}}", "{'path':'docs/../src/a'}", YES);
    check("{'path':{'regex':'^src/'}}", "{'path':'src/../a'}", NO);
    check("{'path':{'regex':'^/ws/src/'}}", "{'path':'src/a'}", YES);
    check("{'path':{'regex':'/src/'}}", "{'path':'src/a'}", UNSURE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equality_is_by_value_and_type),
        cmocka_unit_test(another_spelling_of_a_uri_escapes_no_deny),
        cmocka_unit_test(lists_of_choices),
        cmocka_unit_test(a_missing_argument_matches_only_a_deny_with_notIn),
        cmocka_unit_test(ranges_are_exact),
        cmocka_unit_test(globs_and_regexes_on_text),
        cmocka_unit_test(a_regex_that_runs_out_of_steps_cannot_judge),
        cmocka_unit_test(arrays_need_every_element_or_one),
        cmocka_unit_test(arguments_at_any_depth),
        cmocka_unit_test(a_key_that_a_server_may_read_as_the_same_cannot_be_judged),
        cmocka_unit_test(under_compares_resolved_paths),
        cmocka_unit_test(moving_a_folder_touches_all_below_it),
        cmocka_unit_test(other_tests_on_a_path_see_it_resolved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
