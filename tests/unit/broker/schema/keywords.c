#include "tests/unit/broker/schema/fixture.h"

#include "broker/schema/keyword.h"
#include "broker/schema/uri.h"

#define D4 "'$schema':'http://json-schema.org/draft-04/schema#',"
#define D7 "'$schema':'http://json-schema.org/draft-07/schema#',"
#define D2019 "'$schema':'https://json-schema.org/draft/2019-09/schema',"

TEST(the_keyword_table_is_sorted) {
#define X(name, text, dialects, shape) text,
    static const char *const texts[] = {KEYWORDS(X)};
#undef X
    for (size_t i = 1; i < COUNT(texts); i++)
        assert_true(strcmp(texts[i - 1], texts[i]) < 0);
}

TEST(failures_give_the_place_and_the_cause) {
    static const char *const rows[][3] = {
        {"{'type':'object'}", "[]", "at the top level: must be of type object, not array"},
        {"{'properties':{'a/b':{'items':{'properties':{'~':{'type':['string','null']}}}}}}",
         "{'x':[1],'a/b':[{},{'~':1}]}",
         "at /a~1b/1/~0: must be of type string or null, not number"},
        {"{'required':['a','b','a']}", "{'a':1}", "level: lacks the required property \"b\""},
        {"{'additionalProperties':false}", "{'x\\n':1}", "at /x\\n: is not allowed"},
        {"{'propertyNames':{'maxLength':1}}", "{'ab':1}", "at /ab: the name must have at most 1"},
        {"{'enum':['a',1]}", "2", "must be one of [\"a\",1]"},
        {"{'uniqueItems':true}", "[1,2,1.0]", "at /2: must be unique, but equals the item at /0"},
        {"{'contains':{'type':'null'},'maxContains':1}", "[null,null]", "must have 1 to 1 item"},
        {"{'dependentRequired':{'a':['b']}}", "{'a':1}", "lacks the required property \"b\""},
        {"{'anyOf':[{'type':'string'},{'type':'null'}]}", "1",
         "of type string or null, not number"},
        {"{'anyOf':[{'type':'null'},{'items':{'minimum':1},'type':'array'}]}", "[1,0]",
         "at /1: must be at least 1 (in the closest"},
        {"{'oneOf':[{'properties':{'k':{'const':1}}},{'properties':{'k':{'const':2}},"
         "'required':['b']}]}",
         "{'k':2}", "lacks the required property \"b\""},
        {"{'oneOf':[{'const':1},{'const':2}]}", "3",
         "exactly one of [{\"const\":1},{\"const\":2}]"},
        {"{'oneOf':[{},{}]}", "3", "but fits several"},
        {"{'anyOf':[]}", "3", "must fit at least one of []"},
    };
    EXPECT_ROWS(rows);
}

TEST(failures_never_repeat_a_value) {
    static const char *const schemas[] = {
        "{'items':{'type':'null'}}",
        "{'items':{'const':1}}",
        "{'items':{'enum':[1]}}",
        "{'items':{'maximum':1}}",
        "{'items':{'multipleOf':2}}",
        "{'items':{'pattern':'x'}}",
        "{'items':{'maxLength':1}}",
        "{'uniqueItems':true}",
        "{'contains':false}",
        "{'not':{}}",
        "{'items':false}",
        "{'oneOf':[false,false]}",
    };
    for (size_t i = 0; i < COUNT(schemas); i++) {
        AUTO_FREE char *why = verdict(schemas[i], "['s7777',7777,'s7777']");
        assert_true(starts_with(why, "at "));
        assert_null(strstr(why, "777"));
    }
}

TEST(numbers_are_exact) {
    static const char *const rows[][3] = {
        {"{'maximum':9007199254740992}", "9007199254740993", "must be at most"},
        {"{'const':9007199254740993}", "9007199254740992", "must be 9007199254740993"},
        {"{'exclusiveMinimum':0}", "1e-999", ""},
        {"{'enum':[100,-0,{'a':1,'b':[2]}]}", "1.00e2", ""},
        {"{'enum':[100,-0,{'a':1,'b':[2]}]}", "0.0", ""},
        {"{'enum':[100,-0,{'a':1,'b':[2]}]}", "{'b':[2.0],'\\u0061':1}", ""},
        {"{'type':'integer'}", "1e400", ""},
        {"{'type':'integer'}", "1.0000000000000000001", "must be of type integer"},
        {"{'multipleOf':0.01}", "19.99", ""},
        {"{'multipleOf':0.1}", "0.30000000000000004", "must be a multiple of 0.1"},
        {"{'multipleOf':3}", "100000000000000000000000000000002", ""},
        {"{'multipleOf':3}", "1e999999999", "must be a multiple"},
        {"{'multipleOf':576460752303423488}", "1e59", ""},
        {"{'multipleOf':576460752303423488}", "1e58", "must be a multiple"},
        {"{'multipleOf':20}", "10", "must be a multiple"},
        {"{'minLength':1,'maxLength':1}", "'\\ud83d\\ude00'", ""},
        {"{'minLength':2}", "'\\ud83d\\ude00'", "at least 2"},
        {"{'maxLength':1e30,'format':'email'}", "'no address'", ""},
    };
    EXPECT_ROWS(rows);
}

TEST(dialects_differ) {
    static const char *const rows[][3] = {
        {"{" D7 "'$ref':'#/definitions/a','definitions':{'a':{}},'type':'null'}", "1", ""},
        {"{'$ref':'#/definitions/a','definitions':{'a':{}},'type':'null'}", "1", "of type null"},
        {"{" D7 "'prefixItems':[false],'unevaluatedItems':false}", "[1]", ""},
        {"{'prefixItems':[true],'items':false}", "[1,2]", "at /1: is not allowed"},
        {"{" D4 "'minimum':1,'exclusiveMinimum':true}", "1", "must be greater than 1"},
        {"{" D4 "'maximum':1,'exclusiveMaximum':false}", "1", ""},
        {"{" D4 "'definitions':{'a':{'id':'#x','type':'null'}},'items':{'$ref':'#x'}}", "[1]",
         "of type null"},
        {"{'$schema':'https://json-schema.org/draft-06/schema','const':1}", "2", "must be 1"},
        {"{'$schema':'http://json-schema.org/draft-03/schema#'}", "1", "unknown dialect"},
        {"{'items':{'$id':'old'," D7 "'prefixItems':[false]}}", "[[1]]", ""},
        {"{'contains':{'const':1},'unevaluatedItems':false}", "[1]", ""},
        {"{" D2019 "'contains':{'const':1},'unevaluatedItems':false}", "[1]", "is not allowed"},
    };
    EXPECT_ROWS(rows);
}

TEST(common_slips_are_borne_and_others_refused) {
    static const char *const rows[][3] = {
        {"{'properties':[],'required':null,'items':null}", "{'a':1}", ""},
        {"{'properties':{'a':{'type':'string','required':true}}}", "{}", ""},
        {"{'items':[{'type':'null'}],'additionalItems':false}", "[null,1]", "at /1: is not"},
        {"{'$defs':{'unused':{'$ref':'elsewhere','pattern':'('}}}", "1", ""},
        {"{'const':null}", "1", "must be null"},
        {"[]", "1", "refused: at the top level: a schema must be an object or a boolean"},
        {"{'properties':{'a':'string'}}", "1", "refused: at /properties/a: a schema must be"},
        {"{'type':['string','int']}", "1", "refused: at /type/1: must be null, boolean"},
        {"{'minLength':-1}", "1", "refused: at /minLength: must be an integer, 0 or more"},
        {"{'minimum':'1'}", "1", "refused: at /minimum: must be a number"},
        {"{'multipleOf':0}", "1", "refused: at /multipleOf: must be above 0"},
        {"{'required':[1]}", "1", "refused: at /required/0"},
        {"{'allOf':{}}", "1", "refused: at /allOf: must be an array"},
        {"{'$ref':1}", "1", "refused: at /$ref: must be a string"},
    };
    EXPECT_ROWS(rows);
    assert_null(schema_compile(NULL, IGNORE_ERROR));
}

TEST(references_stay_inside_the_document) {
    static const char *const rows[][3] = {
        {"{'$ref':'https://example.com/s.json'}", "1", "leads outside the schema"},
        {"{'$ref':'#/$defs/gone'}", "1", "names nothing in the schema"},
        {"{'$ref':'#gone'}", "1", "names nothing"},
        {"{'$ref':'#/x/01','x':[{},{}]}", "1", "names nothing"},
        {"{'$ref':'#/x/2','x':[{},{}]}", "1", "names nothing"},
        {"{'$ref':'a\\u0000'}", "1", "has a NUL"},
        {"{'$ref':'#/x/a%20~1/1','x':{'a /':[{},{'const':2}]}}", "1", "must be 2"},
        {"{'$ref':'#/$defs/a','$defs':{'a':{'$ref':'#x'},'b':{'$anchor':'x','const':2}}}", "1",
         "must be 2"},
        {"{'$ref':'list','$defs':{'t':{'$dynamicAnchor':'T','const':2},'l':{'$id':'list',"
         "'items':{'$dynamicRef':'#T'},'$defs':{'t':{'$dynamicAnchor':'T'}}}}}",
         "[1]", "at /0: must be 2"},
        {"{" D2019 "'$recursiveAnchor':true,'maxItems':1,'$ref':'list','$defs':{'l':{'$id':'list',"
         "'$recursiveAnchor':true,'items':{'$recursiveRef':'#'}}}}",
         "[[1,2]]", "at /0: must have at most 1"},
        {"{'anyOf':[{'properties':{'a':true},'required':['z']},true],'unevaluatedProperties':"
         "false}",
         "{'a':1}", "at /a: is not allowed"},
        {"{'if':{'properties':{'a':true}},'unevaluatedProperties':false}", "{'a':1}", ""},
    };
    EXPECT_ROWS(rows);
}

TEST(uris_resolve) {
    static const char *const rows[][3] = {
        {"x://h/a/b?q", "c", "x://h/a/c"},      {"x://h/a/b?q", "", "x://h/a/b?q"},
        {"x://h/a/b?q", "?r", "x://h/a/b?r"},   {"x://h/a/b", "./c/../d", "x://h/a/d"},
        {"x://h/a/b", "../../../c", "x://h/c"}, {"x://h/a/b", "/c", "x://h/c"},
        {"x://h/a/b", "//i/c", "x://i/c"},      {"x://h", "c", "x://h/c"},
        {"x://h/a", "urn:c", "urn:c"},          {"", "../c", "c"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        SCOPED(Buf) uri = {0};
        uri_resolve(&uri, str(rows[i][0]), str(rows[i][1]));
        assert_string_equal(buf_text(&uri), rows[i][2]);
    }
}

static char *description(const char *text) {
    SCOPED(JsonDoc) doc = {0};
    Buf out = {0};
    AUTO(Schema) *schema = schema_compile(parse_quoted(&doc, text), IGNORE_ERROR);
    assert_non_null(schema);
    schema_describe(schema, &out);
    assert_in_range(out.len, 1, SCHEMA_MAX_TEXT_BYTES);
    return buf_take(&out);
}

TEST(descriptions_list_the_top_level_properties) {
    static const char *const rows[][2] = {
        {"{'properties':{'path':{'type':'string'},'n':{'anyOf':[{'type':'integer'},{'type':'null'}]"
         "},"
         "'mode':{'enum':['a']},'no':false},'required':['path'],'additionalProperties':false}",
         "Required properties: path (string). Allowed properties: mode (string), n (integer or "
         "null), path (string). No others are allowed."},
        {"{'allOf':[{'$ref':'#/$defs/a'},{'required':['x']}],'anyOf':[{'required':['y']}],"
         "'$defs':{'a':{'$ref':'#','properties':{'x':{'$ref':'#/$defs/"
         "n'}}},'n':{'type':'number'}}}",
         "Required properties: x (number). Allowed properties: x (number), y (any type)."},
        {"{'patternProperties':{'a':true}}",
         "Required properties: none. Allowed properties: none by name. Names that match "
         "patternProperties are allowed too."},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_FREE char *text = description(rows[i][0]);
        assert_string_equal(text, rows[i][1]);
    }
    AUTO_FREE char *name = repeat("'@", "\\u0001", 200, "',");
    AUTO_FREE char *many = repeat("{'required':[", name, 1000, "'z']}");
    AUTO_FREE char *text = description(many);
    assert_non_null(strstr(text, " more."));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_keyword_table_is_sorted),
        cmocka_unit_test(failures_give_the_place_and_the_cause),
        cmocka_unit_test(failures_never_repeat_a_value),
        cmocka_unit_test(numbers_are_exact),
        cmocka_unit_test(dialects_differ),
        cmocka_unit_test(common_slips_are_borne_and_others_refused),
        cmocka_unit_test(references_stay_inside_the_document),
        cmocka_unit_test(uris_resolve),
        cmocka_unit_test(descriptions_list_the_top_level_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
