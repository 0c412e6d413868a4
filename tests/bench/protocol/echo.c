/*
 * protocol-echo [TOOLS] is an MCP server that does next to nothing. `echo` (read-only) and `write`
 * return their `text`. `large` returns it before 8 MiB of prose, and `large_code`, `large_json` and
 * `large_base64` before as much of those. Fillers make up the number.
 */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/json/splice.h"

#include <unistd.h>

#define READ_BYTES (64 * KIB)

static Buf tools;

static unsigned below(unsigned bound) {
    static unsigned seed;
    return (unsigned)rand_r(&seed) % bound;
}

static const char *any_name(void) {
    static const char *const names[] = {
        "i",      "out",     "len",       "error",       "session",          "request_id",
        "buffer", "timeout", "next_line", "MAX_ENTRIES", "parseHeaderValue", "src/core/index"};
    return names[below(COUNT(names))];
}

static void add_prose_line(Buf *text) {
    buf_puts(text, "A line of about the usual length, with a \\\"quote\\\" in it.\\n");
}

static void add_code_line(Buf *text) {
    buf_printf(text, "%*s%s = %s(", 4 * (int)below(4), "", any_name(), any_name());
    for (unsigned left = below(4); left > 0; left--)
        buf_printf(text, below(4) ? "%s->%s, " : "\\\"%s: %s\\\\n\\\", ", any_name(), any_name());
    buf_printf(text, "%u);\\n", below(5000));
}

static void add_json_row(Buf *text) {
    buf_printf(text, "{\\\"id\\\":%u,\\\"%s\\\":\\\"%s\\\",\\\"etag\\\":\\\"%08x%08x\\\"},",
               below(1000000), any_name(), any_name(), below(RAND_MAX), below(RAND_MAX));
}

static void add_base64_line(Buf *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    buf_puts(text, "\\n");
    for (int column = 0; column < 76; column++)
        buf_putc(text, digits[below(64)]);
}

static struct {
    const char *tool;
    void (*add)(Buf *text);
    Buf text;
} large[] = {{"large", add_prose_line},
             {"large_code", add_code_line},
             {"large_json", add_json_row},
             {"large_base64", add_base64_line}};

static void add_tool(const char *name, bool read_only) {
    json_put_comma(&tools);
    buf_printf(&tools,
               "{\"name\":\"%s\",\"description\":\"Returns its text.\",\"inputSchema\":{\"type\":"
               "\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":100}},"
               "\"required\":[\"text\"]},\"annotations\":{\"readOnlyHint\":%s}}",
               name, read_only ? "true" : "false");
}

static void list_tools(unsigned long count) {
    buf_putc(&tools, '[');
    for (unsigned long i = 2 + COUNT(large); i < count; i++) {
        AUTO_FREE char *name = xprintf("filler_%lu", i);
        add_tool(name, true);
    }
    add_tool("echo", true);
    add_tool("write", false);
    for (size_t i = 0; i < COUNT(large); i++)
        add_tool(large[i].tool, true);
    buf_putc(&tools, ']');
}

static void put_call_result(Buf *out, const Json *params) {
    Str text = json_raw(json_get(json_get(params, "arguments"), "text"));
    buf_puts(out, ",\"result\":{\"content\":[{\"type\":\"text\",\"text\":");
    buf_put(out, (Str){text.data, text.len - 1});
    const Json *name = json_get(params, "name");
    for (size_t i = 0; i < COUNT(large); i++) {
        if (!json_string_is(name, large[i].tool))
            continue;
        while (large[i].text.len < 8 * MIB)
            large[i].add(&large[i].text);
        buf_put(out, buf_str(&large[i].text));
    }
    buf_puts(out, "\"}]}");
}

static void answer(Buf *out, const Json *request) {
    const Json *method = json_get(request, "method"), *params = json_get(request, "params");
    if (!method || !json_get(request, "id"))
        return;
    buf_puts(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_put(out, json_raw(json_get(request, "id")));
    if (json_string_is(method, "tools/call"))
        put_call_result(out, params);
    else if (json_string_is(method, "tools/list"))
        buf_printf(out, ",\"result\":{\"tools\":%s}", tools.data);
    else if (json_string_is(method, "initialize"))
        buf_printf(out,
                   ",\"result\":{\"protocolVersion\":%.*s,\"capabilities\":{\"tools\":{}},"
                   "\"serverInfo\":{\"name\":\"echo\",\"version\":\"1\"}}",
                   STR_FORMAT(json_raw(json_get(params, "protocolVersion"))));
    else if (json_string_is(method, "ping"))
        buf_puts(out, ",\"result\":{}");
    else
        buf_puts(out, ",\"error\":{\"code\":-32601,\"message\":\"No such method\"}");
    buf_puts(out, "}\n");
}

int main(int argc, char **argv) {
    SCOPED(Buf) in = {0};
    SCOPED(Buf) out = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    list_tools(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
    for (ssize_t got; (got = read(STDIN_FILENO, buf_reserve(&in, READ_BYTES), READ_BYTES)) > 0;) {
        buf_resize(&in, in.len + (size_t)got);
        const char *line = in.data;
        for (const char *end; (end = strchr(line, '\n')); line = end + 1)
            answer(&out, json_parse(&doc, (Str){line, (size_t)(end - line)}, &error));
        buf_consume(&in, (size_t)(line - in.data));
        if (!fd_write_all(STDOUT_FILENO, buf_str(&out), &error))
            log_fatal("%s", error.text);
        buf_resize(&out, 0);
    }
    return 0;
}
