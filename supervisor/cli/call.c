/* tools, call and exec. */
#include "protocol/base/log.h"
#include "protocol/config/rule.h"
#include "supervisor/cli/arguments.h"
#include "supervisor/cli/mcp.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#define DESCRIPTION_BYTES 72

static const Json *meta_get(const Json *result, const char *key) {
    return json_get(json_get(result, "_meta"), key);
}

static void log_lines(const Json *text) {
    AUTO_FREE char *lines = json_cstring(text);
    fflush(stdout);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        log_line("%s", line);
}

static void log_notices(const Json *listing) {
    SCOPED(Buf) scratch = {0};
    fflush(stdout);
    JSON_EACH (notice, meta_get(listing, "postern/notices")) {
        Str text = json_string(notice, &scratch);
        log_line("%.*s", STR_FORMAT(text));
    }
}

static void show_tools(const Json *tools) {
    SCOPED(Table) table = {0};
    JSON_EACH (tool, tools) {
        SCOPED(Strings) texts = {0};
        const char *description = member_text(&texts, tool, "description");
        AUTO_FREE char *summary =
            summary_of(str(description + strspn(description, " \t\r\n")), DESCRIPTION_BYTES);
        table_add(&table, LIST(member_text(&texts, tool, "name"), summary));
    }
    table_print(&table);
}

int tools_main(const Options *options) {
    Error error;
    AUTO(Mcp) *mcp = mcp_open(options, &error);
    const Json *listing = mcp ? mcp_list(mcp, &error) : NULL;
    if (!listing)
        return fail(&error);
    if (options->json)
        print_json(json_raw(listing));
    else
        show_tools(json_get(listing, "tools"));
    log_notices(listing);
    return EXIT_SUCCESS;
}

static void put_content(Buf *out, const Json *item) {
    SCOPED(Strings) texts = {0};
    SCOPED(Buf) scratch = {0};
    const Json *body = json_get(item, "resource") ? json_get(item, "resource") : item;
    if (json_is(json_get(body, "text"), JSON_STRING)) {
        buf_put(out, json_string(json_get(body, "text"), &scratch));
    } else {
        buf_printf(out, "[%s", member_text(&texts, item, "type"));
        LIST_EACH (key, LIST("mimeType", "uri"))
            if (json_get(body, key))
                buf_printf(out, " %s", member_text(&texts, body, key));
        buf_puts(out, "; --json shows it whole]");
    }
    if (out->len > 0 && out->data[out->len - 1] != '\n')
        buf_putc(out, '\n');
}

static void show_content(FILE *stream, const Json *result) {
    SCOPED(Buf) text = {0};
    JSON_EACH (item, json_get(result, "content"))
        put_content(&text, item);
    if (text.len == 0 && json_get(result, "structuredContent")) {
        json_put_compact(&text, json_get(result, "structuredContent"));
        buf_putc(&text, '\n');
    }
    print_foreign(stream, buf_str(&text));
}

int call_main(const Options *options) {
    Error error;
    AUTO_FREE char *arguments = arguments_of_tool(options);
    AUTO(Mcp) *mcp = mcp_open(options, &error);
    const Json *result = mcp ? mcp_call(mcp, options->words[0], str(arguments), &error) : NULL;
    if (!result)
        return fail(&error);
    bool failed = json_is_true(json_get(result, "isError"));
    if (options->json)
        print_json(json_raw(result));
    else
        show_content(failed ? stderr : stdout, result);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* -1 unless the command ran to its own end. */
static int exit_code_of(const Json *result) {
    const Json *status = meta_get(result, "postern/status");
    double code = json_double(json_get(json_get(result, "structuredContent"), "exit_code"), -1);
    bool ran = !status || json_string_is(status, "ok") || json_string_is(status, "tool_error");
    return ran && code >= 0 && code <= 255 ? (int)code : -1;
}

int exec_main(const Options *options) {
    SCOPED(Buf) scratch = {0};
    Error error;
    AUTO_FREE char *arguments = arguments_of_command(options);
    AUTO(Mcp) *mcp = mcp_open(options, &error);
    SCOPED(Buf) meta = {0};
    json_add_text(&meta, "postern/ticket", options->ticket);
    const Json *result =
        mcp ? mcp_call_with(mcp, COMMAND_TOOL, str(arguments), buf_str(&meta), &error) : NULL;
    if (!mcp && options->ticket)
        log_line("the command was not run. If the agent has a sandbox of its own, the user must "
                 "let it reach Postern's socket: for Codex, with "
                 "sandbox_workspace_write.network_access = true");
    if (!result)
        return fail(&error);
    int code = exit_code_of(result);
    const Json *output = json_get(result, "structuredContent");
    if (options->json) {
        print_json(json_raw(result));
    } else if (!output) {
        show_content(stderr, result);
    } else {
        print_foreign(stdout, json_string(json_get(output, "stdout"), &scratch));
        print_foreign(stderr, json_string(json_get(output, "stderr"), &scratch));
        log_lines(json_get(output, "notes"));
    }
    return code < 0 ? EXIT_FAILURE : code;
}
