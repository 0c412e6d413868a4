/* What else a server sends: a JSON-RPC line, whole or broken, and an HTTP challenge. */
#include "broker/mcp/rpc.h"
#include "broker/connector/oauth/oauth.h"
#include "tests/fuzz/fuzz.h"

static Sniff sniff_in_pieces(Str input, size_t piece) {
    Sniff sniff = {0};
    while (input.len)
        sniff_feed(&sniff, fuzz_take(&input, piece));
    return sniff;
}

static void check_line(Str input) {
    Rpc rpc;
    RpcFault fault;
    SCOPED(JsonDoc) doc = {0}, other = {0};
    SCOPED(Buf) answer = {0};
    AUTO_FREE char *line = fuzz_exact(input);
    Sniff sniff = sniff_in_pieces(input, 3);
    if (!rpc_parse(&rpc, &doc, line, input.len, &fault)) {
        assert(streq(sniff.id, fault.sniff.id) && sniff.has_method == fault.sniff.has_method);
        rpc_put_error(&answer, str(sniff.id), fault.code, fault.why.text, (Str){0});
        fuzz_must_parse(&other, buf_str(&answer));
        assert(strpbrk(answer.data, "\r\n") == answer.data + answer.len - 1);
        return;
    }
    assert(!memchr(line, '\r', input.len) && (rpc.method || !rpc.result != !rpc.error));
    assert(json_equal(json_keep(&other, rpc.root), rpc.root));
    /* Sniffing must never blame another request than the parser would. */
    assert(!sniff.id[0] || str_equal(str(sniff.id), json_raw(rpc.id)));
    assert(!sniff.has_method || rpc.method);
}

static void check_bent_line(Str input) {
    Rpc rpc;
    RpcFault fault;
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *line = fuzz_exact(input);
    size_t padding = rpc_padding((Str){line, input.len});
    assert(padding <= input.len);
    size_t taken = rpc_parse_from_server(&rpc, &doc, line + padding, input.len - padding, &fault);
    assert(padding + taken <= input.len);
    assert(!taken || rpc.method || !rpc.result != !rpc.error);
}

static void check_challenge(Str input) {
    AUTO_FREE char *header = str_dup(input), *scope = NULL;
    AUTO_FREE char *asked = challenge_parameter(header, "scope");
    if (scope_add(&scope, asked))
        assert(!strpbrk(scope, "\"\\\r\n") && !scope_add(&scope, asked));
    free(url_parameter(header, "code"));
}

FUZZ(input) {
    check_line(input);
    check_bent_line(input);
    check_challenge(input);
}
