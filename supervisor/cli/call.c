/* `postern tools` and `postern call`. */
#include "protocol/base/log.h"
#include "supervisor/cli/arguments.h"
#include "supervisor/cli/mcp.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#define DESCRIPTION_BYTES 72

static const Json *meta_get(const Json *result, const char *key) {
    return json_get(json_get(result, "_meta"), key);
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
        print_content(failed ? stderr : stdout, result);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
