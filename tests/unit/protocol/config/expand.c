/* Variables, env files, and which values count as secrets. */
#include "protocol/config/template.h"
#include "tests/unit/protocol/config/scratch.h"

#include <sys/stat.h>

static const char *const environment[] = {
    "T=tee",           "EMPTY=",         "AGAIN=${T}",      "STAGE=staging", "REGION=us-east-1",
    "DIR=/tmp/a1b2c3", "VALUE=hunter22", "MY_TOKEN=walrus", "MODEL=llama3b", NULL,
};

static Variables variables(void) {
    return (Variables){environment, workspace, home};
}

static bool expand(Expanded *out, const char *members, Error *error) {
    AUTO_FREE char *json = xprintf("{'servers': {'s': {%s}}}", members);
    AUTO(Config) *config = load(json);
    Variables with = variables();
    return expand_server(out, &config->servers.data[0], &with, error);
}

static Expanded expanded(const char *members) {
    Expanded out = {0};
    Error error;
    AUTO_FREE char *all = xprintf("'command': 'x', %s", members);
    if (!expand(&out, all, &error))
        fail_msg("%s", error.text);
    return out;
}

static void assert_off(const char *members, const char *cause) {
    SCOPED(Expanded) out = {0};
    Error error;
    AUTO_FREE char *all = xprintf("'command': 'x', %s", members);
    assert_false(expand(&out, all, &error));
    assert_contains(error.text, cause);
    assert_null(strstr(error.text, "hunter"));
}

static void assert_under(const char *path, const char *folder, const char *rest) {
    AUTO_FREE char *expected = xprintf("%s%s", folder, rest);
    assert_string_equal(path, expected);
}

TEST(variables_are_filled_in) {
    SCOPED(Expanded)
    out = expanded(
        "'args': ['${T}', 'a${env:T}b${T}', '${T:-x}', '${NO:-x}', '${EMPTY:-x}', '${EMPTY}', "
        "'${env:NO:-${T}}', '${AGAIN}', '$${T}', '$T', 'a~/b', '~x', 8080, 1.50, true, "
        "'${workspaceFolderBasename}${/}', '${NO:-{}}']");
    assert_list(&out.argv, LIST("x", "tee", "ateebtee", "tee", "x", "x", "", "tee", "${T}", "${T}",
                                "$T", "a~/b", "~x", "8080", "1.50", "true", "app/", "{}"));
    assert_null(out.cwd);
}

TEST(folders_are_filled_in) {
    assert_int_equal(symlink("app", "home/link"), 0);
    SCOPED(Expanded)
    out = expanded(
        "'args': ['${workspace}', '${workspaceFolder}/a', '~/srv', '${userHome}', '${NO:-~}'], "
        "'cwd': 'sub/', 'sandbox': {'read': ['~/link/new/x', '../other'], 'write': ['.']}");
    assert_under(out.argv.data[1], workspace, "");
    assert_under(out.argv.data[2], workspace, "/a");
    assert_under(out.argv.data[3], home, "/srv");
    assert_under(out.argv.data[4], home, "");
    assert_under(out.argv.data[5], home, "");
    assert_under(out.cwd, workspace, "/sub");
    assert_under(out.read.data[0], workspace, "/new/x");
    assert_under(out.read.data[1], home, "/other");
    assert_under(out.write.data[0], workspace, "");
    assert_int_equal(out.secrets.count, 0);
}

TEST(what_cannot_be_filled_in_is_named) {
    assert_off("'env': {'K': '${NO}'}", "env.K: the variable NO is not set");
    assert_off("'args': ['a', '${input:x}']", "args[1]: only an editor can fill in ${input:x}");
    assert_off("'args': ['${hunter 2}']", "write $${");
    assert_off("'args': ['${hunter']", "no closing }");
    assert_off("'args': ['${A:-${A:-${A:-${A:-${A:-${A:-${A:-${A:-${A:-}}}}}}}}}']", "nested");
    assert_off("'connectionScope': 'global', 'args': ['${workspace}']", "global");
    assert_off("'connectionScope': 'global', 'sandbox': {'read': ['data']}", "global");
    assert_off("'sandbox': {'write': ['${EMPTY}']}", "sandbox.write: the path is empty");
}

TEST(a_link_in_the_workspace_cannot_widen_a_grant) {
    write_bytes("home/key", str("hunter22"));
    assert_int_equal(symlink("..", "home/app/out"), 0);
    assert_int_equal(symlink("../later", "home/app/dangling"), 0);
    assert_int_equal(symlink(".", "home/app/in"), 0);
    assert_off("'sandbox': {'write': ['${workspace}/out']}", "leads out of the workspace");
    assert_off("'sandbox': {'write': ['in/new/../dangling']}", "leads out of the workspace");
    assert_off("'args': ['${file:out/key}']", "leads out of the workspace");
    SCOPED(Expanded) out = expanded("'sandbox': {'write': ['in/x']}");
    assert_under(out.write.data[0], workspace, "/x");
}

TEST(files_are_regular_bounded_and_trimmed) {
    SCOPED(Buf) text = {0};
    write_bytes("home/key", str("\xef\xbb\xbfwalrus \r\n\t\r"));
    SCOPED(Expanded) out = expanded("'args': ['k=${file:~/key}', '${file:${userHome}/key}']");
    assert_list(&out.argv, LIST("x", "k=walrus", "walrus"));
    assert_list(&out.secrets, LIST("walrus"));

    assert_int_equal(mkfifo("home/fifo", 0600), 0);
    assert_off("'args': ['${file:~/fifo}']", "~/fifo: not a regular file");
    assert_off("'args': ['${file:~/none}']", "No such file");
    write_bytes("home/key", (Str){"a\0b", 3});
    assert_off("'args': ['${file:~/key}']", "NUL");

    buf_printf(&text, "%*s", (int)MAX_VALUE_FILE_BYTES, "x");
    write_bytes("home/key", buf_str(&text));
    SCOPED(Expanded) largest = expanded("'args': ['${file:~/key}']");
    assert_int_equal(strlen(largest.argv.data[1]), MAX_VALUE_FILE_BYTES);
#define FOUR "${file:~/key}${file:~/key}${file:~/key}${file:~/key}"
    assert_off("'args': ['" FOUR FOUR FOUR FOUR "']", "more than 1048576 bytes");
    buf_putc(&text, 'x');
    write_bytes("home/key", buf_str(&text));
    assert_off("'args': ['${file:~/key}']", "larger than the limit");
}

TEST(env_goes_on_top_of_an_env_file) {
    write_bytes("home/app/.env",
                str("\xef\xbb\xbf# note\r\nexport A = one two # why\r\n\r\n"
                    "B=\"x\\ny\r\nz\" # c\nC='${T}\\n'\nD=a#b\nE=\nF=old\nG=gone"));
    SCOPED(Expanded)
    out = expanded("'envFile': '${workspaceFolder}/.env', "
                   "'env': {'F': 1, 'G': null, 'H': '$T', 'I': '$NO'}");
    assert_list(&out.env, LIST("A=one two", "B=x\ny\nz", "C=${T}\\n", "D=a#b", "E=", "F=1", "H=tee",
                               "I=$NO"));
    LIST_EACH (end, LIST("\n", "\r\n", "\r", "\r\r\n")) {
        AUTO_FREE char *saved = xprintf("# note%sA=1%sexport\tB='2' # why%sC=3", end, end, end);
        write_bytes("home/app/.env", str(saved));
        SCOPED(Expanded) read = expanded("'envFile': '.env'");
        assert_list(&read.env, LIST("A=1", "B=2", "C=3"));
    }
    write_bytes("home/app/.env", str("A=1\rB=\"hunter22\r"));
    assert_off("'envFile': '.env'", "envFile: .env: line 2 is not NAME=VALUE");
    assert_off("'envFile': 'none'", "envFile: none: cannot open it");
}

TEST(secrets_are_found) {
    const char *cases[][2] = {
        {"'env': {'API_KEY': 'swordfish'}", "swordfish"},
        {"'env': {'DB_PASSWORD': '/Zq81xw+Lk'}", "/Zq81xw+Lk"},
        {"'env': {'X': 'a ${VALUE}'}", "hunter22"},
        {"'env': {'X': '$VALUE'}", "hunter22"},
        {"'args': ['${MY_TOKEN}']", "walrus"},
        {"'env': {'X': '0f8e2b7c-1d3a-4c5b-9e6f-7a8b9c0d1e2f'}",
         "0f8e2b7c-1d3a-4c5b-9e6f-7a8b9c0d1e2f"},
        {"'env': {'DB': 'postgres://me:p%40ssw0rd@db.test/x'}", "p%40ssw0rd"},
        {"'args': ['postgres://me:p%40ssw0rd@db.test/x']", "p@ssw0rd"},
        {"'args': ['https://a.test/?x=1&api_key=walrus&y=2']", "walrus"},
        {"'args': ['--api-key', 'walrus']", "walrus"},
        {"'args': ['--token=walrus']", "walrus"},
        {"'args': ['-e', 'GITHUB_TOKEN=walrus']", "walrus"},
        {"'args': ['--header', 'Authorization: Bearer walrus']", "walrus"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(Expanded) out = expanded(cases[i][0]);
        if (!list_has(strings_list(&out.secrets), cases[i][1]))
            fail_msg("no secret in %s", cases[i][0]);
    }
}

TEST(paths_and_plain_settings_are_not_secrets) {
    SCOPED(Expanded)
    out = expanded(
        "'env': {'NODE_ENV': 'production', 'S': '${STAGE}', 'R': '${REGION}', 'D': '${DIR}', "
        "'GOOGLE_APPLICATION_CREDENTIALS': '~/a81f0c2d9e7b4a65.json', 'USE_TOKEN': 'disabled', "
        "'M': 'model-3-5-large-20241022', 'U': 'https://api.example.test/v1'}, "
        "'args': ['--token-file', './token.txt', '--no-auth', '--verbose', '--port', '808080']");
    assert_list(&out.secrets, NULL);
}

TEST(a_server_that_is_off_still_gives_its_secrets) {
    SCOPED(Expanded) remote = {0};
    SCOPED(Expanded) local = {0};
    Error error;
    assert_false(expand(&remote,
                        "'url': 'https://me:narwhal@a.test', 'headers': {'A': '${NO}', "
                        "'Authorization': 'Bearer walrus', 'X-Team': 'penguin'}",
                        &error));
    assert_non_null(strstr(error.text, "headers.A: the variable NO is not set"));
    assert_list(&remote.secrets, LIST("narwhal", "Bearer walrus", "walrus", "penguin"));
    assert_false(
        expand(&local, "'command': 'x', 'env': {'A': '${NO}', 'TOKEN': 'walrus'}", &error));
    assert_list(&local.secrets, LIST("walrus"));
}

TEST(commands_merge_across_blocks) {
    AUTO(Config) *config =
        load("{'commands': {'env': {'A': '1', 'B': '2', 'C': '3'}, 'sandbox': {'read': ['/no/a']}},"
             "'workspaces': {'~': {'commands': {'env': {'A': '${T}', 'B': null}, "
             "'sandbox': {'read': ['/no/b']}}}}}");
    SCOPED(Expanded) out = {0};
    Variables with = variables();
    Error error;
    assert_true(expand_commands(&out, config, &with, &error));
    assert_list(&out.env, LIST("C=3", "A=tee"));
    assert_list(&out.read, LIST("/no/a", "/no/b"));
}

static bool review(Expanded *out, const char *api, const char *url, const char *key, Error *error) {
    AUTO_FREE char *json =
        xprintf("{'review': {'api': '%s', 'baseUrl': '%s', 'model': 'top', 'apiKey': '%s'}, "
                "'workspaces': {'~': {'review': {'model': '${MODEL}'}}}}",
                api, url, key);
    AUTO(Config) *config = load(json);
    Variables with = variables();
    expanded_clear(out);
    return expand_review(out, config, &with, error);
}

TEST(the_review_gets_its_endpoint_and_key) {
    const char *cases[][3] = {
        {"openai", "http://m.test/v1/", "http://m.test/v1/chat/completions"},
        {"openai", "http://m.test/v1/chat/completions", "http://m.test/v1/chat/completions"},
        {"openai", "https://m.test/d?v=1", "https://m.test/d/chat/completions?v=1"},
        {"openai", "http://m.test:8080", "http://m.test:8080/v1/chat/completions"},
        {"openai", "http://m.test/?v=a/b", "http://m.test/v1/chat/completions?v=a/b"},
        {"anthropic", "https://m.test", "https://m.test/v1/messages"},
        {"anthropic", "https://m.test/v1", "https://m.test/v1/messages"},
    };
    SCOPED(Expanded) out = {0};
    Error error;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(review(&out, cases[i][0], cases[i][1], "walrus", &error));
        assert_string_equal(out.url, cases[i][2]);
        assert_string_equal(out.model, "llama3b");
        assert_list(&out.secrets, LIST("walrus"));
        assert_list(&out.headers, streq(cases[i][0], "openai")
                                      ? LIST("Authorization: Bearer walrus")
                                      : LIST("x-api-key: walrus", "anthropic-version: 2023-06-01"));
    }
    assert_true(review(&out, "openai", "http://m.test", "${EMPTY}", &error));
    assert_list(&out.headers, NULL);
    assert_false(review(&out, "openai", "http://m.test", "a\\r\\nHost: x", &error));
    assert_contains(error.text, "line break");
    assert_false(review(&out, "openai", "m.test:8080", "", &error));
    assert_contains(error.text, "http://");
    assert_false(review(&out, "openai", "http://m.test", "${NO}", &error));
    assert_contains(error.text, "review.apiKey: the variable NO is not set");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(variables_are_filled_in),
        SCRATCH_TEST(folders_are_filled_in),
        SCRATCH_TEST(what_cannot_be_filled_in_is_named),
        SCRATCH_TEST(a_link_in_the_workspace_cannot_widen_a_grant),
        SCRATCH_TEST(files_are_regular_bounded_and_trimmed),
        SCRATCH_TEST(env_goes_on_top_of_an_env_file),
        SCRATCH_TEST(secrets_are_found),
        SCRATCH_TEST(paths_and_plain_settings_are_not_secrets),
        SCRATCH_TEST(a_server_that_is_off_still_gives_its_secrets),
        SCRATCH_TEST(commands_merge_across_blocks),
        SCRATCH_TEST(the_review_gets_its_endpoint_and_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
