/* Requests to the egress proxy, and the key that is blanked in answers. Nothing is dialled. */
#include "broker/connector/egress/proxy_request.h"
#include "broker/connector/egress/pump.h"
#include "broker/connector/egress/verdict.h"
#include "tests/fuzz/fuzz.h"

#include <strings.h>

#define KEY "ab-ab-abc"

static size_t count_headers(Str headers, const char *start) {
    size_t count = 0;
    while (headers.len) {
        Str line = fuzz_take_until(&headers, "\n");
        count += line.len >= strlen(start) && strncasecmp(line.data, start, strlen(start)) == 0;
    }
    return count;
}

/* The next hop must see one request, with the same body, for the host that was checked. */
static void check_sent_on(const ProxyRequest *request) {
    SCOPED(Buf) out = {0};
    ProxyRequest again;
    request_put(&out, request, &(Rewrite){str("/"), str("a.example"), LIST("X-Api-Key: " KEY)});
    if (out.len > MAX_HEAD_BYTES)
        return;
    assert(request_parse(&again, buf_str(&out), IGNORE_ERROR) == REQUEST_PATH);
    assert(again.head_bytes == out.len && again.body_bytes == request->body_bytes);
    assert(count_headers(again.headers, "Host:") == 1);
    assert(count_headers(again.headers, "X-Api-Key:") == 1);
    assert(count_headers(again.headers, "Proxy-Authorization:") == 0);
}

/* The name is put into a URL to be dialled. */
static void check_host(const Host *host) {
    List entries = LIST("a.example:443", "*.b.example", "192.0.2.7:8080", "[2001:db8::1]");
    const char *entry = verdict_entry(entries, host);
    assert(host->name[0] && !strpbrk(host->name, "/@?#%\\ "));
    Host again;
    AUTO_FREE char *text = host_text(host);
    assert(host_parse(&again, str(text)) && streq(again.name, host->name));
    assert(again.port == host->port && again.literal == host->literal);
    if (entry && !host->literal)
        assert(streq(host->name, "a.example") ||
               streq(str_tail(str(host->name), 10).data, ".b.example"));
    if (host->literal)
        verdict_address(entries, entries[0], host);
    verdict_proxy(LIST("https_proxy=http://p.example", "no_proxy=.b.example, 192.0.2.0/24"), host,
                  true);
}

static void blank(Buf *out, Str input, size_t piece) {
    SCOPED(Buf) held = {0};
    while (input.len) {
        buf_put(&held, fuzz_take(&input, piece));
        size_t ready = key_blank(&held, KEY);
        buf_put(out, (Str){held.data, ready});
        buf_consume(&held, ready);
    }
    buf_put(out, buf_str(&held));
}

FUZZ(input) {
    SCOPED(Buf) whole = {0}, cut = {0};
    blank(&whole, input, SIZE_MAX);
    blank(&cut, input, 4);
    assert(whole.len == input.len && str_equal(buf_str(&whole), buf_str(&cut)));
    assert(!memmem(buf_text(&whole), whole.len, KEY, strlen(KEY)));

    ProxyRequest request, part;
    Error error;
    RequestForm form = request_parse(&request, input, &error);
    if (form == REQUEST_INCOMPLETE || form == REQUEST_BAD)
        return;
    assert(request.head_bytes <= MIN(input.len, MAX_HEAD_BYTES));
    assert(request_parse(&part, (Str){input.data, request.head_bytes}, &error) == form);
    assert(request_parse(&part, (Str){input.data, request.head_bytes - 1}, &error) ==
           REQUEST_INCOMPLETE);
    if (form != REQUEST_PATH)
        check_host(&request.url.host);
    if (form != REQUEST_CONNECT) {
        check_sent_on(&request);
        path_is_below(request.url.rest, str("/v1"));
    }
}
