/* What a host list allows, and the requests that ask for it. No address here is dialled. */
#include "broker/connector/egress/proxy_request.h"
#include "broker/connector/egress/pump.h"
#include "broker/connector/egress/verdict.h"
#include "tests/unit/unit.h"

static Host host_of(const char *text) {
    Host host;
    if (!host_parse(&host, str(text)))
        fail_msg("%s is not a host", text);
    return host;
}

static void assert_listed(List entries, List hosts, bool expected) {
    LIST_EACH (text, hosts) {
        const Host host = host_of(text);
        if ((verdict_entry(entries, &host) != NULL) != expected)
            fail_msg("%s", text);
    }
}

TEST(entries_match_whole_labels_and_ports) {
    List entries = LIST("A.test", "*.b.test:443", "localhost:5432", "10.1.0.0/17", "[fd00::1]:80");
    assert_listed(entries,
                  LIST("a.test:1", "a.TEST.:443", "x.y.b.test:443", "127.0.0.1:5432", "[::1]:5432",
                       "10.1.127.9:22", "[::ffff:10.1.0.1]:22", "[fd00:0::1]:80"),
                  true);
    assert_listed(entries,
                  LIST("x.a.test:1", "xa.test:1", "a.test.x:1", "b.test:443", "xb.test:443",
                       "x.b.test:80", "localhost:5433", "127.0.0.2:5432", "10.1.128.0:22"),
                  false);
}

TEST(odd_spellings_are_no_hosts) {
    LIST_EACH (text, LIST("", ":80", "2130706433", "0x7f.1", "127.1", "0177.0.0.1", "127.0.0.1.",
                          "a..test", ".a", "a:0", "a:65536", "a:+1", "a:1:2", "::1", "[::1", "[a]",
                          "[fe80::1%lo]", "a@b", "a/b", "a b", "a%2eb", "b\xc3\xbc.test", "*.a"))
        if (host_parse(&(Host){0}, str(text)))
            fail_msg("%s", text);
    assert_false(host_parse(&(Host){0}, (Str){"a\0b", 3}));
}

static void assert_kind(List entries, List addresses, const char *expected) {
    LIST_EACH (text, addresses) {
        Host address = host_of(text);
        address.port = 443;
        const char *kind = verdict_address(entries, entries[0], &address);
        if (!streq(kind ? kind : "allowed", expected))
            fail_msg("%s is %s", text, kind ? kind : "allowed");
    }
}

TEST(special_addresses_must_be_listed_themselves) {
    List loopback = LIST("127.0.0.1", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]");
    List inner = LIST("10.0.0.1", "172.31.255.255", "192.168.1.1", "100.64.0.1", "[fd12::1]");
    List local = LIST("169.254.169.254", "[fe80::1]", "[64:ff9b::a9fe:a9fe]", "[fd00:ec2::254]");
    LIST_EACH (entry, LIST("a.test", "*")) {
        assert_kind(LIST(entry), loopback, "a loopback");
        assert_kind(LIST(entry), inner, "a private");
        assert_kind(LIST(entry), local, "a link-local");
        assert_kind(LIST(entry), LIST("0.0.0.0", "[::]", "224.0.0.1", "[::7f00:1]", "[2002:a00::]"),
                    "a reserved");
        assert_kind(LIST(entry), LIST("172.32.0.1", "[2001:db8::1]", "[64:ff9b::c000:207]"),
                    "allowed");
    }
    assert_kind(LIST("a.test", "10.0.0.0/8:443"), LIST("10.0.0.1"), "allowed");
    assert_kind(LIST("a.test", "10.0.0.0/8:80"), LIST("10.0.0.1"), "a private");
    assert_kind(LIST("+registry.test:443"), inner, "allowed");
    assert_kind(LIST("+registry.test:443"), local, "a link-local");
}

TEST(the_users_proxy_is_skipped_as_they_said) {
    List env = LIST("HTTPS_PROXY=http://p", "NO_PROXY=.a.test, b.test:443,10.0.0.0/8");
    LIST_EACH (text,
               LIST("a.test:443", "x.a.test:443", "b.test:443", "10.1.1.1:1", "localhost:1")) {
        const Host host = host_of(text);
        assert_null(verdict_proxy(env, &host, true));
    }
    const Host other = host_of("xa.test:443");
    assert_string_equal(verdict_proxy(env, &other, true), "http://p");
    assert_null(verdict_proxy(env, &other, false));
}

static const char sample[] = "POST http://A.test:81?q HTTP/1.1\r\nhost: b.test\r\nKey: old\r\n"
                             "Proxy-Authorization: x\r\nContent-Length: 4\r\n\r\nbody";

TEST(a_request_is_sent_on_for_the_host_that_was_checked) {
    ProxyRequest request;
    Error error;
    SCOPED(Buf) out = {0};
    for (size_t len = 0; len < strlen(sample) - strlen("body"); len++)
        assert_int_equal(request_parse(&request, (Str){sample, len}, &error), REQUEST_INCOMPLETE);
    assert_int_equal(request_parse(&request, str(sample), &error), REQUEST_ABSOLUTE);
    assert_string_equal(request.url.host.name, "a.test");
    assert_int_equal(request.body_bytes, 4);
    request_put(&out, &request, &(Rewrite){str("/?q"), request.url.authority, LIST("key: new")});
    assert_string_equal(out.data, "POST /?q HTTP/1.1\r\nHost: A.test:81\r\nConnection: close\r\n"
                                  "Content-Length: 4\r\nkey: new\r\n\r\n");
}

TEST(doubtful_requests_are_refused) {
    Error error;
    LIST_EACH (head, LIST("\x16\x03\x01", "GET / HTTP/1.1\nA: b", "GET / HTTP/1.1\r\nA: b\rC: d",
                          "GET / HTTP/1.1\r\n folded: x", "GET / HTTP/1.1\r\nHost : a", "", "GET /",
                          "PRI * HTTP/2.0", "CONNECT a.test HTTP/1.1", "GET ftp://a/ HTTP/1.1",
                          "GET http://a.test@b.test/ HTTP/1.1", "GET http://a\\.b/ HTTP/1.1",
                          "PUT / HTTP/1.1\r\nContent-Length: -1",
                          "PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked")) {
        AUTO_FREE char *whole = xprintf("%s\r\n\r\n", head);
        if (request_parse(&(ProxyRequest){0}, str(whole), &error) != REQUEST_BAD)
            fail_msg("%s", head);
    }
    AUTO_FREE char *endless = xprintf("GET /%*s", (int)MAX_HEAD_BYTES, "");
    assert_int_equal(request_parse(&(ProxyRequest){0}, str(endless), &error), REQUEST_BAD);
    for (int excess = 0; excess <= 1; excess++) {
        int pad = (int)(MAX_HEAD_BYTES - strlen("GET / HTTP/1.1\r\nA: \r\n\r\n")) + excess;
        AUTO_FREE char *head = xprintf("GET / HTTP/1.1\r\nA: %0*d\r\n\r\n", pad, 0);
        assert_int_equal(request_parse(&(ProxyRequest){0}, str(head), &error) == REQUEST_BAD,
                         excess);
    }
}

TEST(whatever_is_accepted_is_sent_on_as_one_request) {
    static const char odd[] = "\r\n :/@[\t\0\xff";
    unsigned seed = 1, accepted = 0;
    for (int round = 0; round < 20000; round++) {
        AUTO_FREE char *bytes = xstrdup(sample);
        for (int edits = 1 + rand_r(&seed) % 3; edits > 0; edits--)
            bytes[(size_t)rand_r(&seed) % strlen(sample)] =
                odd[(size_t)rand_r(&seed) % sizeof(odd)];
        ProxyRequest request, again;
        Error error;
        if (request_parse(&request, (Str){bytes, strlen(sample)}, &error) != REQUEST_ABSOLUTE)
            continue;
        SCOPED(Buf) out = {0};
        request_put(&out, &request, &(Rewrite){str("/"), request.url.authority});
        assert_int_equal(request_parse(&again, buf_str(&out), &error), REQUEST_PATH);
        assert_int_equal(again.head_bytes, out.len);
        assert_int_equal(again.body_bytes, request.body_bytes);
        accepted++;
    }
    assert_true(accepted > 100);
}

TEST(a_path_cannot_leave_its_route) {
    LIST_EACH (path, LIST("/v1", "/v1/a.b", "/v1/main...next", "/v1?next=../x"))
        assert_true(path_is_below(str(path), str("/v1")));
    LIST_EACH (path, LIST("/", "/v10", "/v1/../a", "/v1/%2E%2e/a", "/v1/.%2e/a", "/v1/..;/a",
                          "/v1/a..b/..", "/v1/..%2fa", "/v1/..\\a"))
        assert_false(path_is_below(str(path), str("/v1")));
}

TEST(a_key_is_blanked_however_the_bytes_are_cut) {
    const Str answer = str("s sk-sk-secret, sk-secret\n");
    for (size_t size = 1; size <= answer.len; size++) {
        SCOPED(Buf) held = {0};
        SCOPED(Buf) seen = {0};
        for (size_t at = 0; at < answer.len; at += size) {
            buf_put(&held, (Str){answer.data + at, MIN(size, answer.len - at)});
            const size_t ready = key_blank(&held, "sk-secret");
            buf_put(&seen, (Str){held.data, ready});
            buf_consume(&held, ready);
        }
        assert_string_equal(buf_text(&seen), "s sk-*********, *********\n");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_match_whole_labels_and_ports),
        cmocka_unit_test(odd_spellings_are_no_hosts),
        cmocka_unit_test(special_addresses_must_be_listed_themselves),
        cmocka_unit_test(the_users_proxy_is_skipped_as_they_said),
        cmocka_unit_test(a_request_is_sent_on_for_the_host_that_was_checked),
        cmocka_unit_test(doubtful_requests_are_refused),
        cmocka_unit_test(whatever_is_accepted_is_sent_on_as_one_request),
        cmocka_unit_test(a_path_cannot_leave_its_route),
        cmocka_unit_test(a_key_is_blanked_however_the_bytes_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
