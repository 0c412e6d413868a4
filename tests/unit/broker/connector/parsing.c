#include "broker/connector/oauth/oauth.h"
#include "broker/connector/remote/events.h"
#include "protocol/config/listen.h"
#include "tests/unit/unit.h"

static void assert_owned(char *got, const char *expected) {
    assert_string_equal(got ? got : "(none)", expected);
    free(got);
}

TEST(events_are_the_same_however_the_bytes_are_cut) {
    const Str stream = str("\xef\xbb\xbf"
                           "data: a\r\ndata:  b\r\n\r\n: note\n\nevent: e\rid: 7\rdata\r\r"
                           "data: 0123456789012345678901234567890123456789\r\ndata: more\r\n\r\n"
                           "retry: 25\nretry: x\ndata:c\n\nid: 8\ndata: unfinished\n");
    for (size_t size = 1; size <= stream.len; size++) {
        SCOPED(Buf) seen = {0};
        Events events = {0};
        for (size_t at = 0; at < stream.len; at += size)
            for (Str part = {stream.data + at, MIN(size, stream.len - at)};
                 events_next(&events, &part, 20);)
                buf_printf(&seen, "[%s|%s]", buf_text(&events.type),
                           events.oversize ? "too long" : buf_text(&events.data));
        assert_string_equal(buf_text(&seen), "[|a\n b][|][e|][|too long][|c]");
        assert_string_equal(buf_text(&events.id), "7");
        assert_int_equal(events.retry_ms, 25);
        events_clear(&events);
    }
}

TEST(only_the_bearer_challenge_counts) {
    const char *header = "Basic scope=\"no, Bearer scope=x\", Negotiate YQ==, bearer "
                         "realm = \"a\\\"b\",SCOPE=\"read write\", error=bad, DPoP algs=\"x";
    assert_owned(challenge_parameter(header, "scope"), "read write");
    assert_owned(challenge_parameter(header, "realm"), "a\"b");
    assert_owned(challenge_parameter(header, "error"), "bad");
    assert_owned(challenge_parameter(header, "algs"), "(none)");
    assert_owned(challenge_parameter("Bearer = == \"\\", "scope"), "(none)");
}

TEST(scopes_add_up) {
    char *scope = NULL;
    assert_false(scope_add(&scope, " bad\n "));
    assert_true(scope_add(&scope, "read  readme read"));
    assert_false(scope_add(&scope, "readme"));
    assert_true(scope_add(&scope, "me read"));
    assert_owned(scope, "read readme me");
}

TEST(origins_and_parameters) {
    assert_true(url_same_origin("HTTPS://A.test:443/x", "https://u@a.test/y"));
    LIST_EACH (other, LIST("http://a.test", "https://a.test:444", "https://a.test@b.test",
                           "https://a.test.b.test", "ftp://a.test", "a.test"))
        assert_false(url_same_origin("https://a.test", other));
    assert_owned(url_parameter("/?xa=1&a=b+c%2F#a=2", "a"), "b c/");
    assert_owned(url_parameter("/?a=1&a=1", "a"), "");
    assert_owned(url_parameter("/?a=1%002", "a"), "");
    assert_owned(url_parameter("/a=1?", "a"), "(none)");
}

static void assert_loopback(const char *name, bool expected) {
    AUTO_FREE char *url = xprintf("https://%s:1/", name);
    AUTO_FREE char *entry = xprintf("{\"address\":\"%s:1\"}", name);
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Listen) listen = {0};
    Host host;
    listen_init(&listen, json_parse(&doc, str(entry), IGNORE_ERROR));
    assert_true(host_parse(&host, str(name)));
    assert_int_equal(host_is_loopback(&host), expected);
    assert_int_equal(url_is_loopback(url), expected);
    assert_int_equal(listen.loopback, expected);
}

TEST(urls_listeners_and_host_lists_agree_on_loopback) {
    LIST_EACH (name, LIST("localhost", "LocalHost", "127.0.0.1", "127.255.0.9", "[::1]",
                          "[0:0::0:1]", "[::ffff:127.0.0.1]", "[::ffff:7f00:2]"))
        assert_loopback(name, true);
    LIST_EACH (name, LIST("0.0.0.0", "[::]", "128.0.0.1", "[::2]", "[::127.0.0.1]",
                          "[::ffff:10.0.0.1]", "localhost.a.test", "127.0.0.1.a.test"))
        assert_loopback(name, false);
    assert_false(url_is_loopback("http://localhost./"));
}

/* Nothing is dialled: this only judges the addresses. */
TEST(credentials_go_to_safe_endpoints_only) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const char *metadata = "{\"tls\":\"https://b.test/t\",\"plain\":\"http://b.test/t\","
                           "\"local\":\"http://localhost:1/t\",\"local tls\":\"https://127.1/t\"}";
    const Discovery found = {.issuer = "i", .metadata = json_parse(&doc, str(metadata), &error)};
    server.url = "https://a.test/mcp";
    assert_owned(discovery_endpoint(&found, "tls", &error), "https://b.test/t");
    LIST_EACH (key, LIST("plain", "local", "local tls", "absent"))
        assert_null(discovery_endpoint(&found, key, &error));
    server.url = "http://127.0.0.1:2/mcp";
    assert_owned(discovery_endpoint(&found, "local", &error), "http://localhost:1/t");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_are_the_same_however_the_bytes_are_cut),
        cmocka_unit_test(only_the_bearer_challenge_counts),
        cmocka_unit_test(scopes_add_up),
        cmocka_unit_test(origins_and_parameters),
        cmocka_unit_test(urls_listeners_and_host_lists_agree_on_loopback),
        cmocka_unit_test(credentials_go_to_safe_endpoints_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
