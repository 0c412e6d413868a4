/* The required cases of the JSON Schema Test Suite, from the folder in $JSON_SCHEMA_TEST_SUITE. */
#include "tests/unit/unit.h"

#include "broker/schema/schema.h"
#include "protocol/base/file.h"
#include "protocol/json/splice.h"

#include <glob.h>

#define SELF_CONTAINED_CASES 3365

typedef struct Tally {
    size_t passed, wrong, outside;
} Tally;

/* Decided from the suite's own text, so that the validator cannot excuse itself from a case. */
static bool needs_outside_document(const char *path, const Json *group) {
    const Json *schema = json_get(group, "schema");
    AUTO_FREE char *dialect = json_cstring(json_get(schema, "$schema"));
    AUTO_FREE char *reference = json_cstring(json_get(schema, "$ref"));
    AUTO_FREE char *text = str_dup(json_raw(schema));
    return strstr(path, "/refRemote.json") || (dialect && strstr(dialect, "localhost:1234")) ||
           (reference && strstr(reference, "json-schema.org/")) ||
           (strstr(path, "/dynamicRef.json") && strstr(text, "localhost:1234"));
}

/* The suite gives the dialect by folder, and its draft-07 schemas do not repeat it. */
static void put_schema(Buf *out, const Json *schema, const char *dialect) {
    if (schema->type != JSON_OBJECT || json_get(schema, "$schema")) {
        buf_put(out, json_raw(schema));
        return;
    }
    buf_putc(out, '{');
    json_add_text(out, "$schema", dialect);
    json_add_members(out, schema, NULL);
    buf_putc(out, '}');
}

static void run_group(Tally *tally, const char *path, const Json *group, const char *dialect) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error = {"it compiled"};
    put_schema(&text, json_get(group, "schema"), dialect);
    AUTO(Schema) *schema = schema_compile(json_parse(&doc, buf_str(&text), &error), &error);
    bool outside = needs_outside_document(path, group);
    JSON_EACH (test, json_get(group, "tests")) {
        SCOPED(Buf) why = {0};
        bool valid = json_is_true(json_get(test, "valid"));
        bool right =
            outside ? !schema && (strstr(error.text, "leads outside") ||
                                  strstr(error.text, "unknown dialect"))
                    : schema && schema_check(schema, json_get(test, "data"), &why) == valid &&
                          valid == (why.len == 0) && !strstr(buf_text(&why), "cannot be checked");
        ++*(!right ? &tally->wrong : outside ? &tally->outside : &tally->passed);
        if (!right)
            print_error("%s: %.*s: %.*s: %s; %s\n", path,
                        STR_FORMAT(json_raw(json_get(group, "description"))),
                        STR_FORMAT(json_raw(json_get(test, "description"))), error.text,
                        buf_text(&why));
    }
}

static void run_folder(Tally *tally, const char *suite, const char *folder, const char *dialect) {
    AUTO_FREE char *pattern = xprintf("%s/tests/%s/*.json", suite, folder);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        SCOPED(Buf) text = {0};
        SCOPED(JsonDoc) doc = {0};
        Error error;
        assert_true(file_read(found.gl_pathv[i], MIB, &text, &error));
        const Json *groups = json_parse(&doc, buf_str(&text), &error);
        assert_non_null(groups);
        JSON_EACH (group, groups)
            run_group(tally, found.gl_pathv[i], group, dialect);
    }
    globfree(&found);
}

TEST(self_contained_cases_pass_and_the_rest_are_refused) {
    const char *suite = getenv("JSON_SCHEMA_TEST_SUITE");
    if (!suite || !*suite) {
        print_message("JSON_SCHEMA_TEST_SUITE does not name a copy of the suite\n");
        skip();
    }
    Tally tally = {0};
    run_folder(&tally, suite, "draft7", "http://json-schema.org/draft-07/schema#");
    run_folder(&tally, suite, "draft2019-09", "https://json-schema.org/draft/2019-09/schema");
    run_folder(&tally, suite, "draft2020-12", "https://json-schema.org/draft/2020-12/schema");
    print_message("%zu cases passed; %zu need an outside document and were refused\n", tally.passed,
                  tally.outside);
    assert_int_equal(tally.wrong, 0);
    assert_in_range(tally.passed, SELF_CONTAINED_CASES, SIZE_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(self_contained_cases_pass_and_the_rest_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
