/* What a config comes to: for a workspace, under guardrails, and in a child. */
#include "tests/unit/protocol/config/scratch.h"

static const char whole[] =
    "{'mcpServers': {\n"
    " 'my files': {'command': 'SECRET', 'args': ['SECRET'], 'env': {'SECRET': 'SECRET'},\n"
    "  'cwd': 'SECRET', 'envFile': 'SECRET', 'description': 'SECRET', 'oauth': {'k': 'SECRET'},\n"
    "  'exposure': 'gateway', 'toolExposure': {'h': 'hidden', 'd': 'direct', 'x': 'direct'},\n"
    "  'excludeTools': ['x'], 'connectionScope': 'global', 'prefix': '', 'pinning': 'warn',\n"
    "  'readOnly': ['r'], 'pathArgs': [], 'sandbox': {'read': ['/r'], 'network': true},\n"
    "  'timeouts': {'call': 1.1}, 'toolTimeouts': {'slow': {'call': 0, 'idle': 0.0001}}},\n"
    " 'remote': {'url': 'SECRET', 'headers': {'SECRET': 'SECRET'}, 'sandbox': false}},\n"
    "'permissions': {'mode': 'full', 'acceptRisk': true, 'unmatched': 'deny', 'rules': [\n"
    "  {'effect': 'deny', 'tool': 't'},\n"
    "  {'effect': 'allow', 'command': ['ls']}],\n"
    " 'protect': ['*.pem'], 'allowEnvFiles': true, 'roles': {'ci': {'users': ['u']}}},\n"
    "'approvals': {'elicit': 'all'}, 'audit': {'sync': 'all'}, 'serviceUser': 'postern',\n"
    "'commands': {'enabled': false, 'sandbox': {'write': ['/w']}, 'env': {'A': 'SECRET'}},\n"
    "'review': {'api': 'anthropic', 'baseUrl': 'SECRET', 'model': 'SECRET', 'apiKey': 'SECRET'},\n"
    "'timeouts': {'connect': 1, 'start': 2, 'list': 3, 'call': 4, 'run': 5, 'review': 6,\n"
    "  'approval': 7, 'reclaim': 8, 'supervisor': 9},\n"
    "'limits': {'tools': 10, 'messageBytes': 2e3, 'toolOutputBytes': 300, 'connections': 4,\n"
    "  'receiptBytes': 5, 'retries': 0},\n"
    "'inputs': ['SECRET'], 'workspaces': {'/': {}, '/tmp/SECRET': {'servers': {'SECRET':\n"
    "  {'command': 'x'}}}, '~/app': {'servers': {'own': {'command': 'SECRET'}}}}} // SECRET";

static void assert_whole_servers(const Config *config) {
    assert_int_equal(config->servers.count, 3);
    const ServerConfig *files = &config->servers.data[0], *remote = &config->servers.data[1];
    assert_string_equal(files->name, "my files");
    assert_string_equal(files->prefix, "");
    assert_true(files->global && !files->hold_pins);
    assert_list(&files->read_only.names, LIST("r"));
    assert_true(files->path_args.given && !files->deletes.given);
    assert_true(files->sandbox.enabled && files->sandbox.network);
    assert_list(&files->sandbox.read, LIST("/r"));
    assert_int_equal(server_exposure(files, "other"), EXPOSURE_GATEWAY);
    assert_int_equal(server_exposure(files, "d"), EXPOSURE_DIRECT);
    assert_int_equal(server_exposure(files, "h"), EXPOSURE_HIDDEN);
    assert_int_equal(server_exposure(files, "x"), EXPOSURE_HIDDEN);
    Timeouts usual = server_tool_timeouts(files, "d"), slow = server_tool_timeouts(files, "slow");
    assert_true(usual.call == 1100 && usual.start == 2000 && !usual.idle_from_start);
    assert_true(slow.call == 0 && slow.idle == 1 && slow.idle_from_start);
    assert_string_equal(remote->prefix, "remote__");
    assert_true(!remote->global && remote->hold_pins && !remote->sandbox.enabled);
    assert_int_equal(remote->timeouts.call, 4000);
}

static void assert_whole(const Config *config) {
    const Timeouts *times = &config->timeouts;
    assert_whole_servers(config);
    assert_true(config->mode == MODE_FULL && config->unmatched == UNMATCHED_DENY &&
                config->allow_env_files);
    assert_int_equal(config->rules.count, 2);
    assert_contains(config->rules.data[0]->name, "config.json:10");
    assert_contains(config->rules.data[1]->name, "config.json:11");
    assert_string_equal(config->roles.data[0].name, "ci");
    assert_list(&config->protect, LIST("*.pem"));
    assert_true(config->elicit == ELICIT_ALL && config->sync_all && !config->commands_enabled);
    assert_string_equal(config->service_account, "postern");
    assert_list(&config->commands_sandbox.write, LIST("/w"));
    assert_int_equal(config->review_api, REVIEW_ANTHROPIC);
    assert_true(times->connect == 1000 && times->start == 2000 && times->list == 3000);
    assert_true(times->call == 4000 && times->run == 5000 && times->review == 6000);
    assert_true(times->approval == 7000 && times->reclaim == 8000 && times->supervisor == 9000);
    assert_memory_equal(&config->limits, (&(Limits){10, 2000, 300, 32, 4, 5, 0}), sizeof(Limits));
}

static Config *as_child(const Config *config) {
    SCOPED(Buf) shared = {0};
    Error error;
    config_share(config, &shared);
    assert_null(strstr(buf_text(&shared), "SECRET"));
    return must(config_receive(buf_str(&shared), &error));
}

TEST(a_child_gets_the_same_config_and_no_secret) {
    Error error;
    AUTO(Config) *config = load(whole);
    AUTO(Config) *child = as_child(config);
    assert_whole(config);
    assert_whole(child);
    assert_string_equal(child->rules.data[1]->name, config->rules.data[1]->name);
    assert_null(config_receive(str("{}"), &error));
}

TEST(defaults) {
    AUTO(Config) *config = load("{}");
    const Timeouts *times = &config->timeouts;
    assert_true(config->mode == MODE_DEFAULT && config->unmatched != UNMATCHED_DENY &&
                !config->sync_all);
    assert_true(config->elicit == ELICIT_TOOLS && config->review_api == REVIEW_NONE);
    assert_true(config->commands_sandbox.enabled && !config->commands_sandbox.network);
    assert_true(times->connect == 5000 && times->start == 90000 && times->idle == 30000);
    assert_true(times->call == 120000 && times->run == 0 && !times->idle_from_start);
    assert_true(config->limits.tools == 128 && config->limits.message_bytes == 64 * MIB);
    assert_null(config->service_account);
}

TEST(other_agents_tool_lists_only_narrow) {
    AUTO(Config) *config = load(
        "{'servers': {'a': {'command': 'x', 'includeTools': ['i', 'j', 'k'], 'tools': ['i', 'j', "
        "'o'], 'disabledTools': ['j'], 'toolExposure': {'o': 'direct'}},"
        "'none': {'command': 'x', 'includeTools': []}, 'all': {'command': 'x', 'tools': ['*']},"
        "'off': {'command': 'x', 'disabledTools': ['*']}}}");
    assert_int_equal(server_exposure(config_server(config, "a"), "i"), EXPOSURE_DIRECT);
    LIST_EACH (tool, LIST("j", "k", "o", "unnamed"))
        assert_int_equal(server_exposure(config_server(config, "a"), tool), EXPOSURE_HIDDEN);
    assert_int_equal(server_exposure(config_server(config, "none"), "i"), EXPOSURE_HIDDEN);
    assert_int_equal(server_exposure(config_server(config, "all"), "i"), EXPOSURE_DIRECT);
    assert_int_equal(server_exposure(config_server(config, "off"), "i"), EXPOSURE_HIDDEN);
}

TEST(tools_excluded_for_all_servers_are_hidden) {
    AUTO(Config) *parent =
        load("{'excludeTools': ['bare', 'a__old', 'c__*'], 'tools': {'exclude': "
             "['mcp_a_new'], 'discoveryCommand': 'SECRET'}, 'mcpServers': {"
             "'a': {'command': 'x'}, 'b': {'command': 'x'}, 'c': {'command': 'x'}}}");
    AUTO(Config) *config = as_child(parent);
    LIST_EACH (tool, LIST("bare", "old", "new"))
        assert_int_equal(server_exposure(config_server(config, "a"), tool), EXPOSURE_HIDDEN);
    assert_int_equal(server_exposure(config_server(config, "b"), "old"), EXPOSURE_DIRECT);
    assert_int_equal(server_exposure(config_server(config, "c"), "any"), EXPOSURE_HIDDEN);
}

static void warnings_of(const char *json, Strings *warnings) {
    Error error;
    write_json("config.json", json);
    AUTO(ConfigFile) *file = must(config_file_load("config.json", false, &error));
    config_file_warnings(file, home, warnings);
}

TEST(settings_with_no_effect_are_warned_of) {
    const char *cases[][2] = {
        {"'permissions': {'rules': [{'effect': 'deny', 'server': 'fles'}]}",
         "config.json:2:56: no server matches \"fles\"; the nearest is \"files\""},
        {"'permissions': {'rules': [{'effect': 'allow', 'tool': 'files__read'}]}", "\"read\""},
        {"'permissions': {'rules': [{'effect': 'deny', 'tool': 'mcp__files__read'}]}", "own name"},
        {"'servers': {'db': {'command': 'x', 'toolExposure': {'db__drop': 'hidden'}}}", "\"drop\""},
        {"'servers': {'db': {'command': 'x', 'deletes': ['db__drop']}}", "\"drop\""},
        {"'servers': {'db': {'command': 'x', 'excludeTools': ['drop_*']}}", "no wildcards"},
        {"'permissions': {'mode': 'auto'}", "\"review\""},
        {"'workspaces': {'~/ap': {}}", "no such folder"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(Strings) warnings = {0};
        AUTO_FREE char *json =
            xprintf("{'mcpServers': {'files': {'command': 'x'}},\n%s}", cases[i][0]);
        warnings_of(json, &warnings);
        assert_int_equal(warnings.count, 1);
        assert_contains(warnings.data[0], cases[i][1]);
    }
    SCOPED(Strings) empty = {0};
    warnings_of("", &empty);
    assert_list(&empty, LIST("config.json:1:1: the file holds no settings"));
    SCOPED(Strings) none = {0};
    warnings_of(
        "{'permissions': {'rules': [{'effect': 'deny', 'server': 'd*', 'tool': 'db__drop'},"
        "{'effect': 'ask', 'server': 'postern'}]}, 'review': {'baseUrl': 'u', 'model': 'm'},"
        "'workspaces': {'~/app': {'permissions': {'mode': 'auto'}, 'servers': {'db': "
        "{'command': 'x', 'excludeTools': ['*']}}}}}",
        &none);
    assert_list(&none, NULL);
}

TEST(the_folders_with_settings_are_listed) {
    Error error;
    SCOPED(Strings) folders = {0};
    write_json("config.json", "{'workspaces': {'~/app/': {}, '~/missing': {}}}");
    AUTO(ConfigFile) *file = must(config_file_load("config.json", false, &error));
    config_file_workspaces(file, home, &folders);
    assert_list(&folders, LIST(workspace));
}

TEST(workspaces_apply_from_the_outside_in) {
    assert_int_equal(symlink("app", "home/link"), 0);
    AUTO(Config) *config = load(
        "{'servers': {'a': {'command': 'x', 'prefix': 'top'}, 'b': {'command': 'x'}},"
        "'permissions': {'acceptRisk': true, 'protect': ['0'], 'rules': [{'effect': 'deny', "
        "'tool': '0'}]}, 'timeouts': {'call': 1, 'run': 1}, 'workspaces': {"
        "'~/link/': {'timeouts': {'call': 3}, 'permissions': {'mode': 'full', 'protect': ['2'], "
        "'rules': [{'effect': 'deny', 'tool': '2'}]}, 'mcpServers': {'c': {'command': 'x'}, "
        "'a': {'command': 'y'}, 'b': {'disabled': true}}},"
        "'~': {'timeouts': {'call': 2, 'run': 2}, 'permissions': {'mode': 'auto', 'protect': ['1'],"
        "'rules': [{'effect': 'deny', 'tool': '1'}]}}, '~/missing': {'timeouts': {'run': 9}}}}");
    assert_int_equal(config->mode, MODE_FULL);
    AUTO_FREE char *in_home = xprintf("%s/**/1", home);
    assert_list(&config->protect, LIST("0", "1", "2", in_home));
    assert_int_equal(config->rules.count, 3);
    assert_string_equal(config->rules.data[2]->tool, "2");
    assert_int_equal(config->servers.count, 2);
    assert_string_equal(config->servers.data[0].prefix, "a__");
    assert_string_equal(config->servers.data[1].name, "c");
    assert_true(config->servers.data[0].timeouts.call == 3000 && config->timeouts.run == 2000);

    AUTO_FREE char *below = xprintf("%s/sub", workspace);
    AUTO_FREE char *beside = xprintf("%s2", workspace);
    AUTO(Config) *for_below = load_written(below);
    AUTO(Config) *for_beside = load_written(beside);
    AUTO(Config) *top = load_written("");
    assert_int_equal(for_below->mode, MODE_FULL);
    assert_int_equal(for_beside->mode, MODE_AUTO);
    assert_int_equal(top->mode, MODE_DEFAULT);
}

TEST(a_workspace_can_withdraw_the_risk) {
    Error error;
    write_json("config.json", "{'permissions': {'mode': 'full', 'acceptRisk': true}, 'workspaces': "
                              "{'~': {'permissions': {'acceptRisk': false}}}}");
    AUTO(ConfigFile) *file = config_file_load("config.json", false, &error);
    assert_null(config_new(file, workspace, home, &error));
    assert_contains(error.text, "acceptRisk");
}

static void set_guardrails(const char *json) {
    write_json("rails.json", json);
    setenv(GUARDRAILS_VARIABLE, "rails.json", 1);
}

static const char strict[] =
    "{'permissions': {'modes': ['default'], 'unmatched': 'deny', 'protect': ['/srv/keys'],\n"
    " 'rules': [{'effect': 'ask', 'tool': 'g'}]},\n"
    "'approvals': {'elicit': 'none'}, 'commands': {'enabled': false},\n"
    "'sandbox': {'required': true, 'network': false}}";

TEST(guardrails_come_first_and_lower_defaults) {
    set_guardrails(strict);
    AUTO(Config) *parent = load("{'permissions': {'rules': [{'effect': 'allow', 'tool': 'g'}]}}");
    AUTO(Config) *config = as_child(parent);
    assert_true(config->rules.data[0]->guardrail && !config->rules.data[1]->guardrail);
    assert_contains(config->rules.data[0]->name, "rails.json:2");
    assert_true(config->unmatched == UNMATCHED_DENY && config->elicit == ELICIT_NONE);
    assert_false(config->commands_enabled);
    assert_list(&config->protect, LIST("/srv/keys"));
    assert_contains(config->guardrail_files.data[config->guardrail_files.count - 1], "/rails.json");
}

TEST(guardrails_never_loosen) {
    set_guardrails("{'permissions': {'unmatched': 'ask'}, 'approvals': {'elicit': 'all'}, "
                   "'commands': {'enabled': true}, 'sandbox': {'network': true}}");
    AUTO(Config) *config =
        load("{'permissions': {'unmatched': 'deny'}, 'commands': {'enabled': false}}");
    assert_true(config->unmatched == UNMATCHED_DENY && config->elicit == ELICIT_TOOLS);
    assert_true(!config->commands_enabled && !config->commands_sandbox.network);
}

TEST(exceeding_a_ceiling_names_the_guardrail) {
    const char *cases[][2] = {
        {"{'permissions': {'mode': 'auto'}}",
         "config.json:1:26: \"mode\": \"auto\" is forbidden by the guardrail permissions.modes at "
         "rails.json:1"},
        {"{'workspaces': {'/x': {'permissions': {'mode': 'full', 'acceptRisk': true}}}}",
         "permissions.modes"},
        {"{'permissions': {'unmatched': 'ask'}}", "permissions.unmatched"},
        {"{'approvals': {'elicit': 'tools'}}", "approvals.elicit at rails.json:3"},
        {"{'commands': {'enabled': true}}", "commands.enabled"},
        {"{'commands': {'sandbox': false}}", "sandbox.required"},
        {"{'commands': {'sandbox': {'network': true}}}", "sandbox.network"},
        {"{'servers': {'a': {'command': 'x', 'sandbox': false}}}", "sandbox.required"},
        {"{'projects': {'/x': {'mcpServers': {'a': {'command': 'x', 'sandbox': false}}}}}",
         "sandbox.required"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        set_guardrails("{}");
        config_free(load(cases[i][0]));
        set_guardrails(strict);
        assert_written_refused(cases[i][1]);
    }
    set_guardrails("{'sandbox': {'network': false}}");
    assert_refused("{'commands': {'sandbox': false}}", "sandbox.network");
}

TEST(broken_guardrails_refuse_to_start) {
    set_guardrails("{'permissions': {'rules': [{'effect': 'allow', 'tool': 'x'}]}}");
    assert_refused("{}", "rails.json:1:28: a guardrail can deny or ask");
    set_guardrails("{'permissions': {'mode': ['default']}}");
    assert_written_refused("did you mean \"modes\"?");
    set_guardrails("{'permissions': {'modes': ['auto']}}");
    assert_written_refused("must include \"default\"");
    set_guardrails("{");
    assert_written_refused("rails.json:1:2:");
    unlink("rails.json");
    assert_written_refused("cannot open rails.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_child_gets_the_same_config_and_no_secret),
        SCRATCH_TEST(defaults),
        SCRATCH_TEST(other_agents_tool_lists_only_narrow),
        SCRATCH_TEST(tools_excluded_for_all_servers_are_hidden),
        SCRATCH_TEST(settings_with_no_effect_are_warned_of),
        SCRATCH_TEST(the_folders_with_settings_are_listed),
        SCRATCH_TEST(workspaces_apply_from_the_outside_in),
        SCRATCH_TEST(a_workspace_can_withdraw_the_risk),
        SCRATCH_TEST(guardrails_come_first_and_lower_defaults),
        SCRATCH_TEST(guardrails_never_loosen),
        SCRATCH_TEST(exceeding_a_ceiling_names_the_guardrail),
        SCRATCH_TEST(broken_guardrails_refuse_to_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
