#include "protocol/redact/redact.h"
#include "protocol/base/digest.h"
#include "protocol/json/splice.h"
#include "tests/unit/unit.h"

static Redactor *knowing(List secrets) {
    Redactor *redactor = redactor_new(NULL);
    LIST_EACH (secret, secrets) {
        AUTO_FREE char *print = secret_fingerprint(str(secret));
        assert_null(strstr(print, secret));
        redactor_add_fingerprints(redactor, LIST(print, print));
    }
    return redactor;
}

static void expect_text(const Redactor *redactor, const char *text, const char *expected) {
    SCOPED(Buf) out = {0};
    bool changed = redact_text(redactor, &out, str(text));
    assert_string_equal(buf_text(&out), expected);
    assert_int_equal(changed, !streq(text, expected));
}

/* The caller frees the result, which is checked to be strict JSON. */
static char *redacted(const Redactor *redactor, const char *json, RedactLimits limits) {
    SCOPED(JsonDoc) doc = {0};
    Buf out = {0};
    Error error;
    const Json *value = json_parse(&doc, str(json), &error);
    assert_non_null(value);
    redact_json(redactor, &out, value, limits);
    if (!json_parse(&doc, buf_str(&out), &error))
        fail_msg("%s in %s", error.text, buf_text(&out));
    return buf_take(&out);
}

static void expect_json(const Redactor *redactor, const char *json, const char *expected) {
    AUTO_FREE char *out = redacted(redactor, json, (RedactLimits){0});
    assert_string_equal(out, expected);
}

TEST(configured_secrets_are_found_anywhere) {
    AUTO(Redactor) *parent = knowing(LIST("plum-walrus", "walrus-fig", "say \"hi\" twice"));
    AUTO(Redactor) *redactor = redactor_new(parent);
    expect_text(redactor, "plum-walrus", REDACTED);
    expect_text(redactor, "xplum-walrusx plum-walrus", "x" REDACTED "x " REDACTED);
    expect_text(redactor, "a plum-walrus-fig b", "a " REDACTED " b");
    expect_text(redactor, "plum-walru plum-walruS", "plum-walru plum-walruS");
    expect_text(redactor, "{\"a\":\"say \\\"hi\\\" twice\"}", "{\"a\":\"" REDACTED "\"}");
    expect_text(redactor, "", "");
    expect_json(redactor, "[\"\\u0070lum-walrus\"]", "[\"" REDACTED "\"]");
    assert_null(secret_fingerprint(str("short")));
}

TEST(a_secret_across_a_cut_is_found) {
    AUTO(Redactor) *redactor = knowing(LIST("plum-walrus"));
    SCOPED(Buf) out = {0};
    assert_true(redact_text_head(redactor, &out, str("see plum-walrus here"), 10));
    assert_string_equal(buf_text(&out), "see " REDACTED);
    assert_false(redact_text_head(redactor, &out, str("!ee plum-walrus here"), 1));
    assert_string_equal(buf_text(&out), "see " REDACTED "!");
}

TEST(names_are_judged_by_their_words) {
    LIST_EACH (name, LIST("apiKey", "APIKey", "x-api-key", "PGPASSWORD", "client_secret", "auth",
                          "Authorization", "GITHUB_TOKEN", "STRIPE_KEY", "DB_PASS", "accessToken",
                          "AWS_SECRET_ACCESS_KEY", "Set-Cookie", "--password"))
        if (!name_looks_secret(str(name)))
            fail_msg("%s should look secret", name);
    LIST_EACH (name, LIST("", "key", "author", "max_tokens", "nextPageToken", "token_count", "PWD",
                          "issueKey", "PUBLIC_KEY", "password_file", "SSH_AUTH_SOCK", "keyboard",
                          "passenger", "tokenizer", "idempotencyKey"))
        if (name_looks_secret(str(name)))
            fail_msg("%s should not look secret", name);
}

TEST(well_known_shapes_are_found) {
    /* Joined here, so that no scanner takes this file for a leak. */
    const char *body = "Ab3dEf6hIj9lMn2pQr5tUv8x";
    LIST_EACH (prefix, LIST("ghp_", "github_pat_11_", "sk-ant-api03-", "xoxb-12-", "glpat-",
                            "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.")) {
        AUTO_FREE char *text = xprintf("use %s%s, then\\n%s%s", prefix, body, prefix, body);
        expect_text(NULL, text, "use " REDACTED ", then\\n" REDACTED);
    }
    AUTO_FREE char *key =
        xprintf("-----BEGIN RSA %s-----\n%s\n%s\nAb==\n-----END", "PRIVATE KEY", body, body);
    AUTO_FREE char *hidden =
        xprintf("-----BEGIN RSA %s-----\n" REDACTED "\n-----END", "PRIVATE KEY");
    expect_text(NULL, key, hidden);
    expect_text(NULL, "db://ann:hunter2@host/x", "db://ann:" REDACTED "@host/x");
    expect_text(NULL, "API_KEY=marmalade make", "API_KEY=" REDACTED " make");
    expect_text(NULL, "x --token marmalade y", "x --token " REDACTED " y");
    expect_text(NULL, "/a?access_token=marmot42&b=1", "/a?access_token=" REDACTED "&b=1");
    expect_text(NULL, "{\"password\": \"marmalade\"}", "{\"password\": \"" REDACTED "\"}");
    expect_text(NULL, "-H 'Authorization: Bearer marmalade'",
                "-H 'Authorization: Bearer " REDACTED "'");
}

TEST(code_and_prose_are_left_alone) {
    LIST_EACH (text, LIST("const token = lexer.nextToken();", "password = settings.password",
                          "TOKEN=$(cat notes.txt)", "TOKEN=${FROM_OUTSIDE}", "token: required",
                          "\"registry-auth-token\": \"5.10.200\"", "npm_package_devDependencies",
                          "http://localhost:8080/a@b", "task-abcdefghijklmnopqrstuvwxyz", "token",
                          "token=", "token \"", "--token ", "Bearer ", "a://b:"))
        expect_text(NULL, text, text);
}

TEST(a_command_cannot_hide_in_a_shape) {
    AUTO_FREE char *key = xprintf("-----BEGIN %s-----\ntouch it\n-----END", "PRIVATE KEY");
    expect_text(NULL, key, key);
    expect_text(NULL, "TOKEN=\"marmalade;touch it\"", "TOKEN=\"" REDACTED ";touch it\"");
    expect_text(NULL, "a://b:c;touch@d", "a://b:c;touch@d");
}

TEST(json_keeps_its_bytes_but_for_secrets) {
    expect_json(NULL, "{ \"a\" : [1.50, 9007199254740995, \"\\u00e9\"],\n\"b\": {}, \"c\": null }",
                "{\"a\":[1.50,9007199254740995,\"\\u00e9\"],\"b\":{},\"c\":null}");
    expect_json(NULL, "{\"o\":[{\"api\\u004bey\":\"x\",\"auth\":{\"pin\":12,\"on\":true}}]}",
                "{\"o\":[{\"api\\u004bey\":\"" REDACTED "\",\"auth\":{\"pin\":\"" REDACTED
                "\",\"on\":true}}]}");
    expect_json(NULL, "[\"--password\",\"x\",\"y\"]", "[\"--password\",\"" REDACTED "\",\"y\"]");
    expect_json(NULL, "{\"value\":\"x\",\"name\":\"API_KEY\"}",
                "{\"value\":\"" REDACTED "\",\"name\":\"API_KEY\"}");
}

TEST(changed_keys_stay_distinct) {
    AUTO(Redactor) *redactor = knowing(LIST("plum-walrus", "fig-otter"));
    expect_json(redactor, "{\"plum-walrus\":1,\"fig-otter\":2,\"[redacted] #1\":3}",
                "{\"[redacted] #1\":1,\"[redacted] #2\":2,\"[redacted] #1 #3\":3}");
}

TEST(a_learnt_value_is_caught_in_an_echo) {
    AUTO(Redactor) *parent = redactor_new(NULL);
    AUTO(Redactor) *redactor = redactor_new(parent);
    SCOPED(JsonDoc) doc = {0};
    redactor_learn(redactor, json_parse(&doc,
                                        str("{\"a\":[{\"Authorization\":\"Bearer kiwi-heron\"}],"
                                            "\"passcode\":31415926,\"b\":\"public-word\"}"),
                                        IGNORE_ERROR));
    expect_text(redactor, "kiwi-heron public-word", REDACTED " public-word");
    expect_json(redactor, "[31415926]", "[\"" REDACTED "\"]");
    expect_text(parent, "kiwi-heron", "kiwi-heron");
}

TEST(a_cut_says_what_is_missing) {
    AUTO_FREE char *whole = redacted(NULL, "\"abcd\"", (RedactLimits){.string_bytes = 4});
    assert_string_equal(whole, "\"abcd\"");
    AUTO_FREE char *cut = redacted(NULL, "\"abc\xc3\xa9\"", (RedactLimits){.string_bytes = 4});
    AUTO_FREE char *expected =
        xprintf("\"abc[cut: 5 bytes, sha256 %s]\"", digest_of(str("abc\xc3\xa9")).hex);
    assert_string_equal(cut, expected);
    AUTO_FREE char *rest = redacted(NULL, "[1,2,3,4]", (RedactLimits){.total_bytes = 5});
    AUTO_FREE char *noted =
        xprintf("[1,2,\"[cut: 3 bytes, sha256 %s]\"]", digest_of(str("3,4")).hex);
    assert_string_equal(rest, noted);
}

static void put_random_text(Buf *out, unsigned *seed) {
    static const char *const pieces[] = {"plum-walrus", "plum-", "token", "=",   " ",  "\"", "\\",
                                         "\xc3\xa9",    " #1",   "[cut]", "://", ":",  "@",  "\n",
                                         "eyJ",         "--",    "12345", "abc", "sk-"};
    SCOPED(Buf) text = {0};
    for (int count = rand_r(seed) % 9; count > 0; count--)
        buf_puts(&text, pieces[(size_t)rand_r(seed) % COUNT(pieces)]);
    buf_printf(&text, "%d", rand_r(seed)); /* keeps keys distinct */
    json_put_string(out, buf_str(&text));
}

static void put_random_value(Buf *out, unsigned *seed, int depth) {
    int kind = depth ? rand_r(seed) % 3 : 0;
    if (kind == 0) {
        put_random_text(out, seed);
        return;
    }
    buf_putc(out, kind == 1 ? '[' : '{');
    for (int count = rand_r(seed) % 5; count > 0; count--) {
        json_put_comma(out);
        if (kind == 2) {
            put_random_text(out, seed);
            buf_putc(out, ':');
        }
        put_random_value(out, seed, depth - 1);
    }
    buf_putc(out, kind == 1 ? ']' : '}');
}

TEST(any_value_stays_json_within_its_limit_and_loses_its_secret) {
    AUTO(Redactor) *redactor = knowing(LIST("plum-walrus"));
    unsigned seed = 1;
    for (int round = 0; round < 3000; round++) {
        SCOPED(Buf) json = {0};
        put_random_value(&json, &seed, 4);
        RedactLimits limits = {(size_t)rand_r(&seed) % 40, (size_t)rand_r(&seed) % 400,
                               .unhashed = round % 2};
        AUTO_FREE char *out = redacted(redactor, buf_text(&json), limits);
        assert_null(strstr(out, "plum-w"));
        assert_true(limits.total_bytes == 0 || strlen(out) < limits.total_bytes + KIB);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(configured_secrets_are_found_anywhere),
        cmocka_unit_test(a_secret_across_a_cut_is_found),
        cmocka_unit_test(names_are_judged_by_their_words),
        cmocka_unit_test(well_known_shapes_are_found),
        cmocka_unit_test(code_and_prose_are_left_alone),
        cmocka_unit_test(a_command_cannot_hide_in_a_shape),
        cmocka_unit_test(json_keeps_its_bytes_but_for_secrets),
        cmocka_unit_test(changed_keys_stay_distinct),
        cmocka_unit_test(a_learnt_value_is_caught_in_an_echo),
        cmocka_unit_test(a_cut_says_what_is_missing),
        cmocka_unit_test(any_value_stays_json_within_its_limit_and_loses_its_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
