/* Reading a file as people save it, and saying where it is wrong. */
#include "protocol/config/source.h"
#include "tests/unit/protocol/config/scratch.h"

#define BOM "\xef\xbb\xbf"

static char *plan_of(const char *json) {
    AUTO(Config) *config = load(json);
    return xstrdup(config->doc.copy);
}

TEST(an_untidy_file_reads_as_a_clean_one) {
    AUTO_FREE char *clean = plan_of(
        "{'mcpServers':{'a':{'command':'x','args':['http://h//p','/*k*/',',]','q\\'//','\\\\']}}}");
    const char *untidy[] = {
        BOM "// note\r\n{\r\n 'mcpServers': { /* it's \xe9\r\n */ 'a': {'command': 'x', // why\r\n"
            "'args': ['http://h//p', '/*k*/', ',]', 'q\\'//', '\\\\', /**/ ],},},\r\n} // end",
        "// old Mac\r{'mcpServers':\xc2\xa0{'a':{'command':'x','description':'d','args':"
        "['http://h//p','/*k*/',',]','q\\'//','\\\\'], 'env': null}},'$schema':'s','//':1}",
    };
    for (size_t i = 0; i < COUNT(untidy); i++) {
        AUTO_FREE char *plan = plan_of(untidy[i]);
        assert_string_equal(plan, clean);
    }
}

TEST(an_empty_file_is_an_empty_config) {
    LIST_EACH (text, LIST("", " \r\n", BOM, "// nothing yet\n", "{}")) {
        AUTO(Config) *config = load(text);
        assert_int_equal(config->servers.count, 0);
        assert_true(config->commands_enabled);
    }
}

TEST(only_an_optional_file_may_be_missing) {
    Error error;
    assert_written_refused("cannot open config.json: No such file");
    AUTO(ConfigFile) *file = config_file_load("config.json", true, &error);
    assert_non_null(file);
    assert_int_equal(symlink("gone", "config.json"), 0);
    assert_null(config_file_load("config.json", true, &error));
    assert_null(config_file_load("home", true, &error));
    assert_contains(error.text, "Is a directory");
}

TEST(utf16_is_named) {
    const Str files[] = {
        {"\xff\xfe{\0}\0", 6}, {"\xfe\xff\0{\0}", 6}, {"{\0}\0", 4}, {"\0{\0}", 4}};
    for (size_t i = 0; i < COUNT(files); i++) {
        write_bytes("config.json", files[i]);
        assert_written_refused("config.json:1:1: the file is in UTF-16");
    }
}

TEST(the_size_limit_is_exact) {
    SCOPED(Buf) text = {0};
    buf_printf(&text, "{}%*s", (int)SOURCE_MAX_BYTES - 2, "");
    config_free(load(text.data));
    buf_putc(&text, ' ');
    assert_refused(text.data, "larger than the limit of 16777216 bytes");
}

TEST(syntax_errors_have_a_place_and_a_cause) {
    assert_refused("{\r\n  'a': 1\r\n  'b': 2\r\n}", "config.json:3:3: expected ',' or '}'");
    assert_refused(BOM "{/* \xc3\xa9\xc3\xa9 */ x}", "config.json:1:11: expected a key");
    assert_refused("{\n /* open", "config.json:2:2: this comment has no closing */");
    assert_refused("{'a': 'open\n// '\n}", "config.json:1:12: a line break");
    assert_refused("{,}", "config.json:1:2:");
    assert_refused("{'inputs': [1,,]}", "config.json:1:15:");
    assert_refused("{'limits': {},\n'limits': {}}", "config.json:2:1: duplicate key \"limits\"");
    assert_refused("{'serviceUser': 'caf\xe9'}", "invalid UTF-8; save the file as UTF-8");
    assert_refused("{“limits”: {}}", "only the plain double quote");
    assert_refused("```json\n{}\n```", "remove the ``` lines");
    assert_refused("'mcpServers': {}", "put { and } around");
    assert_refused("[]", "config.json:1:1: the config must be an object");
    write_bytes("config.json", (Str){"{} //\0 x", 8});
    assert_written_refused("config.json:1:6:");
}

TEST(a_misspelt_key_gets_the_nearest) {
    const char *cases[][3] = {
        {"{'permisions': {}}", "1:2: unknown key \"permisions\"", "\"permissions\"?"},
        {"{'mcpservers': {}}", "1:2:", "\"mcpServers\"?"},
        {"{'servers': {'a': {\n  'comand': 'x'}}}", "2:3:", "\"command\"?"},
        {"{'servers': {'a': {'command': 'x', 'sandbox': {'netwrok': true}}}}",
         "1:48:", "\"network\"?"},
        {"{'permissions': {'rules': [\n{'effect': 'deny', 'tol': 'x'}]}}", "2:20:", "\"tool\""},
        {"{'permissions': {'roles': {'r': {'user': ['x']}}}}", "1:34:", "\"users\""},
        {"{'workspaces': {'/other': {'timeouts': {'cal': 1}}}}", "1:41:", "\"call\"?"},
        {"{'numStartups': 3, 'permisions': {}}", "1:20:", "\"permissions\"?"},
        {"{'\\u001b[2J\xe2\x80\xae': 1}", "1:2:", "\\u{202e}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_refused(cases[i][0], cases[i][1]);
        assert_written_refused(cases[i][2]);
    }
}

TEST(types_and_ranges_are_checked) {
    const char *cases[][2] = {
        {"{'timeouts': {'call': '30'}}", "1:23: \"call\" must be a number of seconds"},
        {"{'timeouts': {'call': -1}}", "from 0 to 2592000, not -1"},
        {"{'timeouts': {'call': 1e999}}", "from 0 to 2592000"},
        {"{'timeouts': {'start': 0}}", "from 0.001 to"},
        {"{'limits': {'tools': 0}}", "from 1 to"},
        {"{'limits': {'tools': 8.5}}", "a whole number"},
        {"{'limits': {'messageBytes': 67108865}}", "to 67108864"},
        {"{'limits': {'receiptBytes': 8388609}}", "to 8388608"},
        {"{'permissions': {'mode': 'Auto'}}", "\"default\", \"auto\" or \"full\", not \"Auto\""},
        {"{'permissions': {'mode': 'full'}}", "1:26: mode \"full\""},
        {"{'permissions': {'mode': 'full', 'acceptRisk': false}}", "\"acceptRisk\": true"},
        {"{'workspaces': {'/x': {'permissions': {'mode': 'full'}}}}", "\"acceptRisk\": true"},
        {"{'permissions': {'protect': ['../x']}}", "1:30:"},
        {"{'permissions': {'protect': ['*.{pem,key}']}}", "braces"},
        {"{'permissions': {'deny': ['Bash(rm:*)']}}", "unknown key \"deny\""},
        {"{'servers': {'a': {}}}", "needs \"command\" or \"url\""},
        {"{'servers': {'a': {'command': 'x', 'url': 'y'}}}", "not both"},
        {"{'servers': {'a': {'command': 'x', 'args': 'y'}}}", "\"args\" must be a list"},
        {"{'servers': {'a': {'command': 'x', 'args': [[]]}}}", "each element of \"args\""},
        {"{'servers': {'a': {'command': 'x\\u0000y'}}}", "NUL"},
        {"{'servers': {'a': {'command': 'x', 'env': {'A=B': ''}}}}", "cannot hold \"=\""},
        {"{'servers': {'a': {'command': 'x', 'disabled': 'true'}}}", "true or false"},
        {"{'servers': {'a\\n': {'command': 'x'}}}", "control"},
        {"{'servers': {'': {'command': 'x'}}}", "cannot be empty"},
        {"{'servers': {'a': {'command': 'x'}}, 'mcpServers': {'a': {'command': 'y'}}}", "also in"},
        {"{'workspaces': {'src/app': {}}}", "starts with / or ~/"},
        {"{'review': {'model': 'm'}}", "needs \"baseUrl\""},
        {"{'sandbox': {'filesystem': {'denyRead': ['/x']}}}", "permissions.protect"},
        {"{'servers': {'a': {'command': 'x', 'sandbox': {'filesystem': {}}}}}", "in this form"},
        {"{'permissions': {'rules': [{'effect': 'deny', 'args': {'a': {'min': 1, 'comment': "
         "2}}}]}}",
         "unknown key \"comment\""},
        {"{'permissions': {'rules': [{'effect': 'Deny'}]}}", "or \"deny\", not \"Deny\""},
        {"{'permissions': {'rules': [{'effect': 'deny', 'priority': 1}]}}",
         "of the valid keys \"effect\", \"server\""},
        {"{'listen': [{'address': '127.0.0.1:1'}]}", "a listener needs"},
        {"{'commands': {'sandbox': {'network': ['https://a.test']}}}", "is not a host"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    config_free(
        load("{'limits': {'tools': 1, 'messageBytes': 67108864, 'receiptBytes': 8388608}}"));
}

TEST(other_agents_files_load) {
    const char *files[] = {
        "{'inputs': [{'id': 'k'}], 'servers': {'a': {'type': 'stdio', 'command': 'x', "
        "'dev': {'watch': 'src'}, 'envFile': '.env', 'gallery': true, 'env': {'N': 1, 'U': "
        "null}}}}",
        "{'mcpServers': {'a': {'command': 'x', 'autoApprove': [], 'alwaysAllow': ['t'], "
        "'timeout': 60, 'disabled': false, 'transportType': 'stdio'}}}",
        "{'contextFileName': 'A.md', 'sandbox': 'docker', 'mcpServers': {'a': {'command': 'x'}}}",
        "{'servers': {'a': {'command': 'x', 'sandboxEnabled': true}}, 'permissions': {'rules': "
        "[{'effect': 'deny', 'description': 'why'}]}}",
        "{'globalShortcut': '', 'mcpServers': {'a': {'command': 'x'}}}",
        "{'ui': {}, 'newThisWeek': 1, 'mcp': {'excluded': ['b']}, 'mcpServers': {'a': {'httpUrl': "
        "'https://a.test', 'trust': true}, 'b': {'command': 'x'}}}",
        "{'mcp': {'allowed': ['a']}, 'mcpServers': {'a': {'command': 'x'}, 'b': {'command': 'x'}}}",
        "{'numStartups': 9, 'tipsHistory': {}, 'mcpServers': {'b': {'command': 'x'}}, 'projects': {"
        "'~/app': {'allowedTools': [], 'mcpServers': {'a': {'command': 'x'}}, "
        "'disabledMcpServers': ['b']}, 'C:/x': {'mcpServers': {'c': {'command': 'x'}}}}}",
        "{'mcpServers': {'b': {'command': 'x', 'disabled': true}, 'c': {'enabled': false}, "
        "'a': {'command': 'x', 'enabled': true}}}",
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO(Config) *config = load(files[i]);
        assert_int_equal(config->servers.count, 1);
        assert_non_null(config_server(config, "a"));
    }
}

TEST(sameness_is_by_bytes) {
    Error error;
    write_json("config.json", "{} // a");
    AUTO(ConfigFile) *first = config_file_load("config.json", false, &error);
    AUTO(ConfigFile) *again = config_file_load("config.json", false, &error);
    write_json("config.json", "{} // b");
    AUTO(ConfigFile) *changed = config_file_load("config.json", false, &error);
    assert_true(config_file_same(first, again));
    assert_false(config_file_same(first, changed));
}

TEST(damaged_files_load_or_fail_with_a_place) {
    const char *sample =
        "{/* c */'servers':{'a':{'command':'x','args':['\\\\',1,],'sandbox':false}},"
        "// d\n'permissions':{'rules':[{'effect':'deny','tool':'t'}],'protect':['p']}"
        ",'workspaces':{'~':{'timeouts':{'call':1.5}}}}";
    const char *noise = "'\\/*,:[]{}\n0 \xc2";
    unsigned seed = 1, loaded = 0;
    for (int round = 0; round < 2000; round++) {
        Error error;
        AUTO_FREE char *text = xstrdup(sample);
        text[rand_r(&seed) % strlen(text)] = noise[rand_r(&seed) % strlen(noise)];
        if (round % 4 == 0)
            text[rand_r(&seed) % strlen(text)] = '\0';
        write_json("config.json", text);
        AUTO(ConfigFile) *file = config_file_load("config.json", false, &error);
        AUTO(Config) *config = file ? config_new(file, workspace, home, &error) : NULL;
        assert_true(file ? config != NULL : starts_with(error.text, "config.json:"));
        loaded += file != NULL;
    }
    assert_in_range(loaded, 20, 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_untidy_file_reads_as_a_clean_one),
        SCRATCH_TEST(an_empty_file_is_an_empty_config),
        SCRATCH_TEST(only_an_optional_file_may_be_missing),
        SCRATCH_TEST(utf16_is_named),
        SCRATCH_TEST(the_size_limit_is_exact),
        SCRATCH_TEST(syntax_errors_have_a_place_and_a_cause),
        SCRATCH_TEST(a_misspelt_key_gets_the_nearest),
        SCRATCH_TEST(types_and_ranges_are_checked),
        SCRATCH_TEST(other_agents_files_load),
        SCRATCH_TEST(sameness_is_by_bytes),
        SCRATCH_TEST(damaged_files_load_or_fail_with_a_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
