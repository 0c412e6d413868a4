/* Host lists, registries and credentials routes, as the config comes to them. */
#include "protocol/config/expand.h"
#include "tests/unit/protocol/config/scratch.h"

static Expanded expanded_with(List environment, const char *folder, const char *members) {
    AUTO_FREE char *json = xprintf("{'servers': {'s': {%s}}}", members);
    AUTO(Config) *config = load(json);
    Expanded out = {0};
    Error error;
    if (!expand_server(&out, &config->servers.data[0], &(Variables){environment, folder, home},
                       &error))
        fail_msg("%s", error.text);
    return out;
}

static Expanded expanded_in(const char *folder, const char *members) {
    return expanded_with(NULL, folder, members);
}

static void assert_hosts(const char *members, List hosts) {
    SCOPED(Expanded) out = expanded_in(workspace, members);
    assert_list(&out.hosts, hosts);
}

TEST(npx_has_the_users_registry_unless_told_otherwise) {
    write_bytes("home/.npmrc", str("registry=https://me:p,w@a.test/npm/ # ours\n"
                                   ";registry=https://old.test\n@x:registry=\"http://b.test:81\""));
    SCOPED(Expanded) out = expanded_in(workspace, "'command': '/usr/bin/npx'");
    assert_list(&out.hosts, LIST("+a.test:443", "+b.test:81"));
    assert_list(&out.env, LIST("npm_config_registry=https://a.test/npm/",
                               "npm_config_@x:registry=http://b.test:81"));
    assert_hosts("'command': 'npx', 'args': ['--registry=https://c.test', 'p'],"
                 "'sandbox': {'network': ['d.test']}",
                 LIST("d.test", "+c.test:443", "+b.test:81"));
    assert_hosts("'command': 'npx', 'sandbox': {'network': false}", NULL);
    assert_hosts("'command': 'node'", NULL);
    write_bytes("home/app/vars", str("npm_config_registry=https://planted.test\n"));
    assert_hosts("'command': 'npx', 'envFile': 'vars'", LIST("+a.test:443", "+b.test:81"));
    assert_hosts("'command': 'npx', 'env': {'npm_config_registry': 'https://e.test'}",
                 LIST("+e.test:443", "+b.test:81"));

    SCOPED(Expanded) writable = expanded_in(home, "'command': 'npx'");
    assert_false(list_has(strings_list(&writable.hosts), "+a.test:443"));
    write_json("rails.json", "{'sandbox': {'network': false}}");
    setenv(GUARDRAILS_VARIABLE, "rails.json", 1);
    assert_hosts("'command': 'npx'", NULL);
    assert_refused("{'commands': {'sandbox': {'network': ['a.test']}}}", "guardrail");
    assert_refused("{'commands': {'sandbox': {'credentials': [{'url': 'https://a.test',"
                   "'key': 'k', 'urlEnv': 'U'}]}}}",
                   "guardrail");
}

TEST(npx_with_the_whole_network_keeps_to_the_users_registry) {
    write_bytes("home/.npmrc", str("registry=https://a.test/\n"));
    SCOPED(Expanded) out = expanded_in(workspace, "'command': 'npx', 'sandbox': {'network': true}");
    assert_list(&out.env, LIST("npm_config_registry=https://a.test/"));
    assert_list(&out.hosts, NULL);
}

TEST(npm_settings_are_read_as_npm_reads_them) {
    write_bytes("home/global", str("@x:registry=https://old.test\n@y:registry=https://y.test\n"));
    write_bytes("home/.npmrc", str("registry=https://old.test\nregistry=https://${MIRROR}/\n"
                                   "@x:registry=https://x.test/${TOKEN}/\n"));
    SCOPED(Expanded)
    out = expanded_with(LIST("MIRROR=a.test", "TOKEN=walrus-7", "NPM_CONFIG_GLOBALCONFIG=~/global"),
                        workspace, "'command': 'npx'");
    assert_list(&out.hosts, LIST("+a.test:443", "+x.test:443", "+y.test:443"));
    assert_true(
        list_has(strings_list(&out.env), "npm_config_@x:registry=https://x.test/${TOKEN}/"));
    /* With MIRROR unset, the public registry does not stand in. */
    assert_hosts("'command': 'npx'", LIST("+x.test:443"));
}

TEST(python_settings_may_lie_elsewhere_and_hold_lists) {
    make_folder("home/xdg/uv");
    write_bytes("home/xdg/uv/uv.toml", str("extra-index-url = [\n  \"https://d.test\", # ours\n"
                                           "  'https://e.test',\n]\n"));
    write_bytes("home/pip.ini",
                str("[global]\r\nindex_url = https://a.test\r\nextra-index-url =\r\n"
                    "  https://b.test\r\n  https://c.test\r\n"));
    SCOPED(Expanded)
    out = expanded_with(LIST("XDG_CONFIG_HOME=~/xdg", "PIP_CONFIG_FILE=~/pip.ini"), workspace,
                        "'command': 'uvx'");
    LIST_EACH (host,
               LIST("+a.test:443", "+b.test:443", "+c.test:443", "+d.test:443", "+e.test:443"))
        assert_true(list_has(strings_list(&out.hosts), host));
    assert_true(
        list_has(strings_list(&out.env), "UV_EXTRA_INDEX_URL=https://d.test https://e.test"));
}

TEST(uvx_has_the_users_indexes) {
    make_folder("home/.config/uv");
    write_bytes("home/.config/uv/uv.toml",
                str("[[index]]\nurl = \"https://extra.test/simple\"\n"
                    "[[index]]\r\ndefault = true\r\nurl = 'https://main.test/simple'\r\n"));
    SCOPED(Expanded) out = expanded_in(workspace, "'command': 'uvx'");
    assert_true(list_has(strings_list(&out.hosts), "+main.test:443"));
    assert_true(list_has(strings_list(&out.hosts), "+extra.test:443"));
    assert_true(list_has(strings_list(&out.env), "UV_DEFAULT_INDEX=https://main.test/simple"));
    assert_true(list_has(strings_list(&out.env), "UV_INDEX=https://extra.test/simple"));
    write_bytes("home/.config/uv/uv.toml",
                str("extra-index-url=['https://a.test','https://b.test']"));
    SCOPED(Expanded) tight = expanded_in(workspace, "'command': 'uvx'");
    assert_true(
        list_has(strings_list(&tight.env), "UV_EXTRA_INDEX_URL=https://a.test https://b.test"));
}

TEST(a_user_with_no_settings_has_the_builds_registries) {
    SCOPED(Expanded) npx = expanded_in(workspace, "'command': 'npx'");
    SCOPED(Expanded) uvx = expanded_in(workspace, "'command': 'uvx'");
    assert_true(npx.hosts.count > 0 && uvx.hosts.count > 0);
    assert_string_not_equal(npx.hosts.data[0], uvx.hosts.data[0]);
}

TEST(a_route_is_kept_from_children_and_the_sandbox) {
    static const char members[] =
        "'command': 'x', 'env': {'K': 'walrus-7'}, 'sandbox': {'credentials': [{'url': "
        "'https://a.test/v1/', 'key': ' walrus-7 \\r', 'urlEnv': 'U', 'keyEnv': 'K'}]}";
    SCOPED(Expanded) out = expanded_in(workspace, members);
    assert_list(&out.env, LIST("K=postern-dummy-key"));
    assert_list(&out.routes, LIST("U=/v1"));
    assert_list(&out.egress, LIST("route=https://a.test/v1 Authorization: Bearer walrus-7"));
    AUTO(Config) *config = load_written(workspace);
    SCOPED(Buf) shared = {0};
    config_share(config, &shared);
    assert_null(strstr(buf_text(&shared), "walrus"));
}

TEST(mistakes_are_named) {
    static const char *const cases[][2] = {
        {"'network': ['+a.test']", "is not a host"},
        {"'network': ['a*.test']", "is not a host"},
        {"'network': ['10.0.0.0/33']", "is not a host"},
        {"'network': [5432]", "is not a host"},
        {"'credentials': [{'url': 'https://a.test', 'key': 'k'}]", "needs \"urlEnv\""},
        {"'credentials': [{'url': 'http://a.test', 'key': 'k', 'urlEnv': 'U'}]", "must be https"},
        {"'credentials': [{'url': 'a.test', 'key': 'k', 'urlEnv': 'U'}]", "must be like"},
        {"'credentials': [{'url': 'https://a.test', 'key': 'k', 'urlEnv': '$U'}]", "name"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *json = xprintf("{'commands': {'sandbox': {%s}}}", cases[i][0]);
        assert_refused(json, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(npx_has_the_users_registry_unless_told_otherwise),
        SCRATCH_TEST(npx_with_the_whole_network_keeps_to_the_users_registry),
        SCRATCH_TEST(npm_settings_are_read_as_npm_reads_them),
        SCRATCH_TEST(python_settings_may_lie_elsewhere_and_hold_lists),
        SCRATCH_TEST(uvx_has_the_users_indexes),
        SCRATCH_TEST(a_user_with_no_settings_has_the_builds_registries),
        SCRATCH_TEST(a_route_is_kept_from_children_and_the_sandbox),
        SCRATCH_TEST(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
