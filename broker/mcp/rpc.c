#include "broker/mcp/rpc.h"

#include <ctype.h>

#define LONG_VALUE_BYTES (4 * KIB)
#define MAX_ID_DIGITS 15
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const Json *unless_null(const Json *value) {
    return json_is(value, JSON_NULL) ? NULL : value;
}

/* Whether it has a message's members and no others, which a line of a JSON log hardly has. */
static bool has_message_shape(const Rpc *rpc) {
    JSON_EACH_MEMBER (key, value, rpc->root)
        if (!json_string_in(key, LIST("jsonrpc", "id", "method", "params", "result", "error")))
            return false;
    if (rpc->method)
        return rpc_is(rpc, "ping") || memchr(rpc->method->data, '/', rpc->method->len);
    return rpc->id && (json_is(rpc->result, JSON_OBJECT) || json_get(rpc->error, "message"));
}

static const char *read_envelope(Rpc *rpc, const Json *root, bool lenient) {
    if (json_is(root, JSON_ARRAY))
        return "batches are not supported: send one message per line";
    if (!json_is(root, JSON_OBJECT))
        return "a message must be an object";
    *rpc = (Rpc){json_get(root, "id"),     json_get(root, "method"), json_get(root, "params"),
                 json_get(root, "result"), json_get(root, "error"),  root};
    if (lenient) {
        rpc->id = unless_null(rpc->id);
        rpc->method = unless_null(rpc->method);
        rpc->params = unless_null(rpc->params);
        /* A server that makes its reply out of the request may leave the method in it. */
        if (rpc->id && (unless_null(rpc->result) || unless_null(rpc->error)))
            rpc->method = rpc->params = NULL;
    }
    if (!json_string_is(json_get(root, "jsonrpc"), "2.0") && !(lenient && has_message_shape(rpc)))
        return "\"jsonrpc\" must be \"2.0\"";
    if (!rpc->method) {
        /* Some libraries write the unused one of the two as null. */
        if (rpc->result && json_is(rpc->error, JSON_NULL))
            rpc->error = NULL;
        if (rpc->error && json_is(rpc->result, JSON_NULL))
            rpc->result = NULL;
        return !rpc->result == !rpc->error ? "it needs a method, or one of result and error" : NULL;
    }
    if (!json_is(rpc->method, JSON_STRING))
        return "\"method\" must be a string";
    if (rpc->id && !json_is(rpc->id, JSON_STRING) && !json_is(rpc->id, JSON_NUMBER))
        return "\"id\" must be a string or a number";
    return NULL;
}

static void blank_returns_between(char *at, const char *end) {
    while ((at = memchr(at, '\r', (size_t)(end - at))))
        *at = ' ';
}

/* Outside strings a carriage return is only space, but Python's and Node's line readers end a line
 * there, and would read a message of its own out of forwarded arguments. No valid string holds one,
 * so long strings are passed over. */
static void blank_returns(const Json *root, char *line, size_t len) {
    char *from = line;
    for (const Json *node = root; node < root + root->span;) {
        if (node->len >= LONG_VALUE_BYTES && node->type == JSON_STRING) {
            blank_returns_between(from, node->data);
            from = line + (node->data - line) + node->len;
        }
        node += node->len < LONG_VALUE_BYTES ? node->span : 1;
    }
    blank_returns_between(from, line + len);
}

static bool take_root(Rpc *rpc, const JsonDoc *doc, const Json *root, char *line, size_t len,
                      bool lenient, RpcFault *fault) {
    const char *wrong = root ? read_envelope(rpc, root, lenient) : NULL;
    if (root && !wrong) {
        blank_returns(root, line, len);
        return true;
    }
    if (wrong)
        error_set(&fault->why, "%s", wrong);
    else
        error_prefix(&fault->why, "byte %zu", doc->fault_at);
    fault->code = wrong || doc->fault == JSON_FAULT_LIMIT ? RPC_INVALID_REQUEST : RPC_PARSE_ERROR;
    fault->sniff = (Sniff){0};
    sniff_feed(&fault->sniff, (Str){line, len});
    return false;
}

bool rpc_parse(Rpc *rpc, JsonDoc *doc, char *line, size_t len, RpcFault *fault) {
    const Json *root = json_parse(doc, (Str){line, len}, &fault->why);
    return take_root(rpc, doc, root, line, len, false, fault);
}

size_t rpc_parse_from_server(Rpc *rpc, JsonDoc *doc, char *line, size_t len, RpcFault *fault) {
    const Json *root = json_parse(doc, (Str){line, len}, &fault->why);
    if (!root && doc->fault == JSON_FAULT_SYNTAX && doc->fault_at < len) {
        size_t first = doc->fault_at;
        root = json_parse(doc, (Str){line, first}, IGNORE_ERROR);
        len = root ? first : len;
        doc->fault_at = first;
    }
    return take_root(rpc, doc, root, line, len, true, fault) ? len : 0;
}

size_t rpc_padding(Str text) {
    for (size_t at = 0;;) {
        const char *rest = text.data + at;
        size_t left = text.len - at, size = 2;
        if (left >= 1 && (!rest[0] || isspace((unsigned char)rest[0]))) {
            at++;
        } else if (left >= 3 && memcmp(rest, BYTE_ORDER_MARK, 3) == 0) {
            at += 3;
        } else if (left >= 3 && memcmp(rest, "\033[", 2) == 0) {
            while (size < left - 1 && rest[size] >= ' ' && rest[size] <= '?')
                size++;
            at += size + 1;
        } else {
            return at;
        }
    }
}

uint64_t rpc_id_number(Str id) {
    uint64_t number = 0;
    size_t digits = 0;
    if (id.len > 2 && id.data[0] == '"')
        id = (Str){id.data + 1, id.len - 2};
    while (digits < MIN(id.len, MAX_ID_DIGITS) && isdigit((unsigned char)id.data[digits]))
        number = number * 10 + (uint64_t)(id.data[digits++] - '0');
    if (digits == id.len)
        return number;
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, id, IGNORE_ERROR);
    double value = json_is_integer(root) ? json_double(root, 0) : 0;
    return value >= 1 && value < 1e15 ? (uint64_t)value : 0;
}

bool rpc_is(const Rpc *rpc, const char *method) {
    return json_string_is(rpc->method, method);
}

const Json *rpc_subject(const Rpc *rpc) {
    if (rpc_is(rpc, "tools/call") || rpc_is(rpc, "prompts/get"))
        return json_get(rpc->params, "name");
    if (json_string_in(rpc->method, LIST("tasks/get", "tasks/update", "tasks/cancel")))
        return json_get(rpc->params, "taskId");
    return rpc_is(rpc, "resources/read") ? json_get(rpc->params, "uri") : NULL;
}

const Json *mcp_extension(const Json *capabilities, const char *name) {
    const Json *settings = json_get(json_get(capabilities, "extensions"), name);
    return json_is(settings, JSON_OBJECT) ? settings : NULL;
}

const char *mcp_legacy_version(const Json *version) {
    static const char *const known[] = {MCP_LEGACY_VERSIONS};
    for (size_t i = 0; i < COUNT(known); i++)
        if (json_string_is(version, known[i]))
            return known[i];
    return NULL;
}

void rpc_open(Buf *out, Str id) {
    buf_puts(out, "{\"jsonrpc\":\"2.0\"");
    json_add_raw(out, "id", id);
}

void rpc_open_request(Buf *out, Str id, const char *method) {
    rpc_open(out, id);
    json_add_text(out, "method", method);
    json_open(out, "params", '{');
}

void rpc_open_result(Buf *out, Str id) {
    rpc_open(out, id);
    json_open(out, "result", '{');
}

void rpc_close(Buf *out) {
    buf_puts(out, "}}\n");
}

void rpc_close_noting_masked(Buf *out, size_t masked) {
    if (masked)
        json_add_number(out, RPC_MASKED, masked);
    buf_puts(out, "}\n");
}

void rpc_put_error(Buf *out, Str id, int code, const char *message, Str data) {
    rpc_open(out, id.len ? id : str("null"));
    json_open(out, "error", '{');
    buf_printf(out, "\"code\":%d", code);
    json_add_text(out, "message", message);
    json_add_raw(out, "data", data);
    rpc_close(out);
}

void rpc_put_unknown_method(Buf *out, Str id) {
    rpc_put_error(out, id, RPC_METHOD_NOT_FOUND, "Method not found", (Str){0});
}

void rpc_put_unknown_version(Buf *out, Str id, Str requested) {
    SCOPED(Buf) data = {0};
    buf_putc(&data, '{');
    json_add_list(&data, "supported", LIST(MCP_STATELESS, MCP_LEGACY_VERSIONS));
    json_add_raw(&data, "requested", requested);
    buf_putc(&data, '}');
    rpc_put_error(out, id, RPC_UNSUPPORTED_VERSION, "Unsupported protocol version", buf_str(&data));
}

void rpc_put_notification(Buf *out, const char *method) {
    rpc_open_request(out, (Str){0}, method);
    rpc_close(out);
}

void rpc_put_cancel(Buf *out, const char *id) {
    rpc_open_request(out, (Str){0}, "notifications/cancelled");
    json_add_text(out, "requestId", id);
    rpc_close(out);
}
