#include "broker/connector/core/server.h"

#include "broker/connector/core/masking.h"
#include "protocol/config/secrets.h"

#include <inttypes.h>
#include <strings.h>

#define MAX_QUOTED_BYTES 300
#define EXIT_WAIT_MS 2000

RemoteServer server;

const char *server_setting(const char *name) {
    return list_value(strings_list(&server.settings), name);
}

/* The transport sets these, and a second one would be read as part of the first. */
static bool is_ours(const char *header) {
    LIST_EACH (name, LIST("Accept:", "Content-Type:", "Content-Length:", "Transfer-Encoding:",
                          "Accept-Encoding:", "Mcp-Session-Id:", "MCP-Protocol-Version:"))
        if (strncasecmp(header, name, strlen(name)) == 0)
            return true;
    return false;
}

void server_init(const char *name, List settings, List environment, uint64_t connect_ms) {
    server.name = xstrdup(name);
    strings_add_all(&server.settings, settings);
    server.url = server_setting("url");
    server.connect_ms = connect_ms;
    LIST_EACH (setting, settings) {
        const char *header = list_value(LIST(setting), "header");
        if (header && !is_ours(header)) {
            strings_add(&server.headers, header);
            keys_add_header(header);
        }
    }
    SCOPED(Strings) in_url = {0};
    secrets_from_url(&in_url, server.url);
    VEC_EACH (key, &in_url)
        keys_add(*key);
    keys_add(server_setting("clientSecret"));
    server.client = connector_client_new(
        environment, &(HttpPeer){server.url, server_setting("proxy"), server_setting("ca"),
                                 server_setting("cert"), server_setting("key"), connect_ms,
                                 server_setting("caFiles")});
    AUTO_FREE char *origin = url_origin(server.url);
    if (!origin)
        server_exit("its url is not valid");
}

void server_exit(const char *problem) {
    link_send(server.supervisor, process_ended, .ran = true, .problem = problem);
    link_drain(server.supervisor, EXIT_WAIT_MS, IGNORE_ERROR);
    connector_on_closed(NULL, NULL);
}

/* The message in a JSON-RPC or OAuth error, or else plain text. */
static void put_words(Buf *out, Str body) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) scratch = {0};
    const Json *root = json_parse(&doc, body, IGNORE_ERROR), *error = json_get(root, "error");
    const Json *places[] = {error, json_get(error, "message"), json_get(root, "error_description"),
                            json_get(root, "message")};
    for (size_t i = 0; i < COUNT(places); i++) {
        if (json_is(places[i], JSON_STRING)) {
            buf_puts(out, ": ");
            buf_put(out, json_string(places[i], &scratch));
        }
    }
    if (!root && body.len && body.data[0] != '<') {
        buf_puts(out, ": ");
        buf_put(out, body);
    }
}

bool answer_describe(const HttpAnswer *answer, Error *error) {
    SCOPED(Buf) words = {0};
    SCOPED(Buf) visible = {0};
    if (!answer->status)
        buf_puts(&words, answer->problem);
    else
        put_words(&words, answer->body);
    mask_text_in_place(masking_masker(), &words);
    keys_remove(&words);
    buf_put_visible(&visible, str_head(buf_str(&words), MAX_QUOTED_BYTES));
    if (!answer->status)
        return error_set(error, "%s: %s",
                         answer->sent ? "the connection failed" : "it could not be reached",
                         buf_text(&visible));
    if (answer->status / 100 == 3)
        return error_set(error,
                         "it answered HTTP %ld, and Postern follows no redirect that changes the "
                         "origin or the method",
                         answer->status);
    if (answer->retry_after)
        return error_set(error, "it answered HTTP %ld%s. It asks for a pause of %" PRIu64 " s",
                         answer->status, buf_text(&visible), answer->retry_after);
    return error_set(error, "it answered HTTP %ld%s", answer->status, buf_text(&visible));
}
