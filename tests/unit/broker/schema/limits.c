#include "tests/unit/broker/schema/fixture.h"

static void expect_repeat(const char *before, const char *part, size_t count, const char *after,
                          const char *value, const char *expected) {
    AUTO_FREE char *schema = repeat(before, part, count, after);
    expect(schema, value, expected);
}

/* `count` definitions, each `link` with a reference to the next in place of every @. */
static char *chain(const char *root, const char *link, size_t count, const char *last) {
    Buf text = {0};
    buf_printf(&text, "{%s,'$defs':{", root);
    for (size_t i = 0; i < count; i++) {
        buf_printf(&text, "'%zu':", i);
        for (const char *c = link; *c; c++)
            if (*c == '@')
                buf_printf(&text, "{'$ref':'#/$defs/%zu'}", i + 1);
            else
                buf_putc(&text, *c);
        buf_putc(&text, ',');
    }
    buf_printf(&text, "'%zu':%s}}", count, last);
    return buf_take(&text);
}

TEST(schemas_are_bounded) {
    expect_repeat("{'enum':[", "@,", SCHEMA_MAX_NODES - 4, "-1]}", "-1", "");
    expect_repeat("{'enum':[", "@,", SCHEMA_MAX_NODES - 3, "-1]}", "-1", "more than 500000 keys");
    expect_repeat("{'allOf':[", "{'$id':'@'},", SCHEMA_MAX_RESOURCES - 1, "{}]}", "1", "");
    expect_repeat("{'allOf':[", "{'$id':'@'},", SCHEMA_MAX_RESOURCES, "{}]}", "1", "have a URI");
    expect_repeat("{'$id':'", "a", SCHEMA_MAX_URI_BYTES, "'}", "1", "");
    expect_repeat("{'$id':'", "a", SCHEMA_MAX_URI_BYTES + 1, "'}", "1", "URI is longer");
    expect_repeat("{'$ref':'#", "a", SCHEMA_MAX_URI_BYTES - 1, "'}", "1", "names nothing");
    expect_repeat("{'$ref':'#", "a", SCHEMA_MAX_URI_BYTES, "'}", "1", "URI is longer");
    expect_repeat("{'multipleOf':", "9", SCHEMA_MAX_DIVISOR_DIGITS, "000}",
                  "1999999999999999998000", "");
    expect_repeat("{'multipleOf':", "9", SCHEMA_MAX_DIVISOR_DIGITS + 1, "}", "0", "at most 18");
}

TEST(depth_is_bounded) {
    const char *deep = "more than 1024 levels deep";
    AUTO_FREE char *deepest = chain("'$ref':'#/$defs/0'", "@", SCHEMA_MAX_DEPTH - 2, "true");
    AUTO_FREE char *too_deep = chain("'$ref':'#/$defs/0'", "@", SCHEMA_MAX_DEPTH - 1, "true");
    AUTO_FREE char *very_long = chain("'$ref':'#/$defs/0'", "@", 50000, "true");
    expect(deepest, "1", "");
    expect(too_deep, "1", deep);
    expect(very_long, "1", deep);

    AUTO_FREE char *closing = repeat("", "]", JSON_MAX_DEPTH, "");
    AUTO_FREE char *nested = repeat("", "[", JSON_MAX_DEPTH, closing);
    expect("{'anyOf':[{'type':'null'},{'allOf':[{'items':{'$ref':'#'}}]}]}", nested, "");
}

TEST(no_keyword_turns_a_limit_into_a_pass) {
    LIST_EACH (schema, LIST("{'$ref':'#'}", "{'not':{'$ref':'#'}}", "{'if':{'$ref':'#'}}",
                            "{'anyOf':[{'$ref':'#'},true]}", "{'oneOf':[true,{'$ref':'#'}]}",
                            "{'contains':{'$ref':'#/contains'},'minContains':0,'maxContains':0}"))
        expect(schema, "[1]", "cannot be checked");
}

TEST(steps_are_bounded) {
    const char *costly = "takes too many steps";
    AUTO_FREE char *doubling = chain("'$ref':'#/$defs/0'", "{'allOf':[@,@]}", 60, "true");
    AUTO_FREE char *negated = chain("'not':{'$ref':'#/$defs/0'}", "{'anyOf':[@,@]}", 60, "false");
    expect(doubling, "1", costly);
    expect(negated, "1", costly);

    /* Each item costs 1,000 steps and brings 32 and 2 more; its brackets bring 32 and 1. */
    AUTO_FREE char *schema = repeat("{'items':{'allOf':[", "{},", 998, "{}]}}");
    size_t max = (SCHEMA_BASE_STEPS + SCHEMA_STEPS_PER_NODE) / (1000 - SCHEMA_STEPS_PER_NODE - 2);
    AUTO_FREE char *fits = repeat("[", "1,", max - 1, "1]");
    AUTO_FREE char *past = repeat("[", "1,", max, "1]");
    expect(schema, fits, "");
    expect(schema, past, costly);
}

TEST(the_largest_arguments_pass) {
    AUTO_FREE char *block = repeat("", "a", KIB, "");
    AUTO_FREE char *text = repeat("{'text':'", block, 64 * KIB - 1, "'}");
    expect("{'properties':{'text':{'minLength':60000000,'pattern':'^[a-z]*$'}}}", text, "");

    AUTO_FREE char *items = repeat("[", "1,", JSON_MAX_NODES - 2, "1]");
    expect("{'items':{'anyOf':[{'type':'null'},{'type':'integer','minimum':0}]},"
           "'unevaluatedItems':false}",
           items, "");
}

/* Comparing every pair would run out of steps. */
TEST(large_sets_take_few_steps) {
    AUTO_FREE char *distinct = repeat("[", "{'n':@,'s':'@'},", 50000, "{}]");
    AUTO_FREE char *repeated = repeat("[", "{'n':@,'s':'@'},", 50000, "{'s':'7','n':7.0}]");
    expect("{'uniqueItems':true}", distinct, "");
    expect("{'uniqueItems':true}", repeated,
           "at /50000: must be unique, but equals the item at /7");

    AUTO_FREE char *names = repeat("[", "'k@',", 50000, "'z']");
    expect_repeat("{'items':{'enum':[", "'k@',", 50000, "'z']}}", names, "");
    expect_repeat("{'items':{'enum':[", "'k@',", 50000, "'y']}}", names,
                  "at /50000: must be one of");

    AUTO_FREE char *object = repeat("{", "'k@':@,", 50000, "'z':0}");
    expect_repeat("{'properties':{", "'k@':{'const':@},", 50000, "'z':false}}", object,
                  "at /z: is");
    expect_repeat("{'required':[", "'k@',", 50000, "'y']}", object, "required property \"y\"");
}

TEST(messages_are_bounded) {
    AUTO_FREE char *level = repeat("{'", "\\u0001", 500, "':");
    AUTO_FREE char *closing = repeat("[1,1]", "}", 100, "");
    AUTO_FREE char *value = repeat("", level, 100, closing);
    expect("{'additionalProperties':{'$ref':'#'},'uniqueItems':true}", value, ".../1: must be");
    expect_repeat("{'const':'", "\u202e", 5000, "'}", "1", "...");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schemas_are_bounded),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(no_keyword_turns_a_limit_into_a_pass),
        cmocka_unit_test(steps_are_bounded),
        cmocka_unit_test(the_largest_arguments_pass),
        cmocka_unit_test(large_sets_take_few_steps),
        cmocka_unit_test(messages_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
