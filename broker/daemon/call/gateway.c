/* list_mcp_tools, search_mcp_tools and held_mcp_tools. */
#include "broker/daemon/call/call.h"

/* Room for the members around a page's tools. */
#define FRAME_BYTES 256
/* These clients take in a new list only if they hear of it some time before the result. */
#define SLOW_LISTENERS LIST("claude-code", "opencode")
#define LISTENER_MS 300

static Step finish_with(Call *call, const Buf *structured) {
    SCOPED(Buf) result = {0};
    buf_putc(&result, '{');
    result_add_text(&result, buf_str(structured));
    json_add_raw(&result, "structuredContent", buf_str(structured));
    buf_putc(&result, '}');
    return call_finish_text(call, STATUS_OK, buf_str(&result));
}

static void put_tool(Buf *out, const RunTool *entry, bool whole) {
    json_add_spliced(out, str("{"));
    if (whole)
        tool_add_members(out, entry->tool, entry->name.text, entry->app ? entry->app->uri : NULL,
                         (Audience){.stateless = true});
    else
        json_add_text(out, "name", entry->name.text);
    buf_putc(out, '}');
}

static bool is_asked_for(const Call *call, const RunTool *entry) {
    const Json *server = json_get(call->arguments, "server");
    const Json *name = json_get(call->arguments, "name");
    /* Models fill in optional fields with empty strings. */
    return (!server || json_string_is(server, "") ||
            json_string_is(server, entry->run_server->name)) &&
           (!name || json_string_is(name, "") || json_string_is(name, entry->name.text) ||
            json_string_is(name, entry->tool->name));
}

typedef VEC(const RunTool *) RunTools;

/* Returns the index of the first that did not fit. One always does. */
static size_t put_page(Buf *out, const RunTools *entries, size_t first, bool whole) {
    size_t max = broker.config->limits.tool_output_bytes, next = first;
    buf_clear(out);
    buf_puts(out, "{\"tools\":[");
    for (; next < entries->count; next++) {
        size_t before = out->len;
        put_tool(out, entries->data[next], whole);
        if (next > first && out->len + (whole ? 2 : FRAME_BYTES) > max) {
            buf_resize(out, before);
            break;
        }
    }
    buf_putc(out, ']');
    return next;
}

static Step list(Call *call) {
    RunTools entries = {0};
    SCOPED(Buf) page = {0};
    VEC_EACH (entry, &call->session->run->view.gateway)
        if (is_asked_for(call, *entry))
            vec_push(&entries, *entry);
    double offset = json_double(json_get(call->arguments, "offset"), 0);
    size_t first = offset < (double)entries.count ? (size_t)offset : entries.count;
    if (put_page(&page, &entries, 0, true) == entries.count) {
        put_page(&page, &entries, first, true);
    } else {
        size_t next = put_page(&page, &entries, first, false);
        json_add_bool(&page, "index", true);
        json_add_number(&page, "total", entries.count);
        if (next < entries.count)
            json_add_number(&page, "next_offset", next);
        json_add_text(&page, "hint",
                      "Names only. Call list_mcp_tools with `name` for one tool's schema, or with "
                      "`offset` set to next_offset for more names.");
    }
    buf_putc(&page, '}');
    vec_clear(&entries);
    return finish_with(call, &page);
}

static Step search(Call *call) {
    AgentSession *session = call->session;
    const bool loads = !session_is_inner(session);
    if (loads && session->run->view.deferred && !session->run->view.room_to_load)
        return call_fail(call, STATUS_FAILED,
                         "limits.tools leaves no room to load a tool. Only the user can raise it.");
    if (!call->found.len) {
        SCOPED(Buf) scratch = {0};
        RunTool *best[SEARCH_MAX_RESULTS];
        double limit = json_double(json_get(call->arguments, "limit"), SEARCH_MAX_RESULTS);
        size_t count = (loads ? view_search : view_find)(
            session->run, json_string(json_get(call->arguments, "query"), &scratch), best,
            (size_t)MIN(limit, SEARCH_MAX_RESULTS));
        buf_puts(&call->found, "{\"tools\":[");
        for (size_t i = 0; i < count; i++)
            put_tool(&call->found, best[i], true);
        buf_putc(&call->found, ']');
        json_add_text(
            &call->found, "hint",
            !count && !loads
                ? "Nothing matches. The tools that `postern tools` lists are not searched."
            : !count ? "Nothing matches. Try other words."
            : loads  ? "These are loaded. Call them by name, or with call_mcp_tool."
                     : "Call them by name.");
        buf_putc(&call->found, '}');
        if (!notifications_tell(session) || !session->client ||
            !list_has(SLOW_LISTENERS, session->client))
            return finish_with(call, &call->found);
    }
    return call_waited(call, LISTENER_MS) ? finish_with(call, &call->found) : STEP_WAIT;
}

static Step held(Call *call) {
    SCOPED(Buf) page = {0};
    SCOPED(Strings) instructions = {0};
    buf_puts(&page, "{\"tools\":[");
    VEC_EACH (run_server, &call->session->run->servers) {
        if (run_server->instructions_held)
            strings_add(&instructions, run_server->name);
        VEC_EACH (tool, &run_server->held) {
            if (!view_may_show(run_server, *tool) ||
                page.len + 2 * FRAME_BYTES > broker.config->limits.tool_output_bytes)
                continue;
            json_add_spliced(&page, str("{"));
            json_add_text(&page, "name", name_usual(run_server->prefix, *tool).text);
            buf_putc(&page, '}');
        }
    }
    buf_putc(&page, ']');
    json_add_list(&page, "changed_instructions", strings_list(&instructions));
    json_add_text(&page, "hint",
                  "Only the user can release these: `postern pins` shows what changed, and "
                  "`postern pins accept` lets new sessions use it.");
    buf_putc(&page, '}');
    return finish_with(call, &page);
}

Step gateway_answer(Call *call) {
    if (call->builtin == BUILTIN_SEARCH)
        return search(call);
    return call->builtin == BUILTIN_LIST ? list(call) : held(call);
}
