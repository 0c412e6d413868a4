/* The part of a run's tools that the model sees. It saves context, and grants nothing. */
#include "broker/daemon/catalog/builtin.h"
#include "broker/daemon/run/run.h"

#define MAX_RESERVED 32
#define MAX_SERVER_NAMES_BYTES 512

static bool lists(const View *view, Builtin builtin) {
    bool gateway = view->gateway.count > 0 || view->overflow > 0;
    switch (builtin) {
    case BUILTIN_LIST:
        return gateway;
    case BUILTIN_SEARCH:
        return view->deferred > 0;
    case BUILTIN_CALL:
        return gateway || view->deferred > 0;
    case BUILTIN_HELD:
        return view->held > 0;
    case BUILTIN_COMMAND:
    case BUILTIN_JOB:
        return view->commands;
    default:
        return false;
    }
}

static size_t count_builtins(const View *view) {
    size_t count = 0;
    for (Builtin builtin = 0; builtin < BUILTINS; builtin++)
        count += lists(view, builtin);
    return count;
}

size_t view_count(const Run *run) {
    return count_builtins(&run->view) + run->view.direct.count + run->view.loaded.count;
}

static Exposure exposure_of(const Run *run, const ServerConfig *server, const char *tool) {
    return server && policy_lists(broker.policy, &run->caller, server->name, tool)
               ? server_exposure(server, tool)
               : EXPOSURE_HIDDEN;
}

bool view_may_show(const RunServer *run_server, const char *tool) {
    return exposure_of(run_server->run, config_server(broker.config, run_server->name), tool) !=
           EXPOSURE_HIDDEN;
}

static size_t count_held(const RunServer *run_server) {
    size_t count = run_server->instructions_held && config_server(broker.config, run_server->name);
    VEC_EACH (name, &run_server->held)
        count += view_may_show(run_server, *name);
    return count;
}

static bool offers(const RunServer *run_server, Builtin builtin) {
    if (builtin == BUILTIN_HELD)
        return count_held(run_server) > 0;
    VEC_EACH (entry, &run_server->entries)
        if ((builtin == BUILTIN_LIST && entry->exposure == EXPOSURE_GATEWAY) ||
            (builtin == BUILTIN_SEARCH && entry->exposure == EXPOSURE_DEFERRED))
            return true;
    return false;
}

/* A model looks behind a tool only if it has a hint of what is there. */
static void put_builtin(const Run *run, Builtin builtin, Buf *out) {
    const Json *definition = builtin_tool(builtin)->definition;
    SCOPED(Buf) description = {0};
    SCOPED(Buf) servers = {0};
    VEC_EACH (run_server, &run->servers)
        if (servers.len < MAX_SERVER_NAMES_BYTES && offers(run_server, builtin))
            buf_printf(&servers, "%s%s", servers.len ? ", " : " Servers: ", run_server->name);
    AUTO_FREE char *usual = json_cstring(json_get(definition, "description"));
    buf_printf(&description, "%s%s", usual, buf_text(&servers));
    json_add_spliced(out, str("{"));
    json_add_members(out, definition, LIST("description"));
    json_add_string(out, "description", buf_str(&description));
    buf_putc(out, '}');
}

static void put_entry(const RunTool *entry, Audience audience, Buf *out) {
    json_add_spliced(out, str("{"));
    tool_add_members(out, entry->tool, entry->name.text, entry->app ? entry->app->uri : NULL,
                     audience);
    buf_putc(out, '}');
}

void view_add_tools(const Run *run, Audience audience, Buf *out) {
    json_open(out, "tools", '[');
    VEC_EACH (entry, &run->view.direct)
        put_entry(*entry, audience, out);
    /* A host that knows MCP Apps keeps these from its model, and lets pages call what is listed. */
    if (audience.apps)
        VEC_EACH (entry, &run->view.for_apps)
            put_entry(*entry, audience, out);
    for (Builtin builtin = 0; builtin < BUILTINS; builtin++)
        if (lists(&run->view, builtin))
            put_builtin(run, builtin, out);
    /* In the stateless era a list must not change because of another request. */
    if (!audience.stateless)
        VEC_EACH (entry, &run->view.loaded)
            put_entry(*entry, audience, out);
    buf_putc(out, ']');
}

static void put_identity(Buf *out, const char *name, const Tool *tool) {
    json_add_text(out, name, tool->hash.hex);
}

static void publish(Run *run) {
    View *view = &run->view;
    SCOPED(Buf) tools = {0};
    buf_putc(&tools, '{');
    VEC_EACH (entry, &view->direct)
        put_identity(&tools, (*entry)->name.text, (*entry)->tool);
    for (Builtin builtin = 0; builtin < BUILTINS; builtin++)
        if (lists(view, builtin))
            put_identity(&tools, builtin_tool(builtin)->name, builtin_tool(builtin));
    view->fixed_hash = digest_of(buf_str(&tools));
    VEC_EACH (entry, &view->loaded)
        put_identity(&tools, (*entry)->name.text, (*entry)->tool);
    buf_putc(&tools, '}');

    Digest before = view->hash;
    view->hash = digest_of(buf_str(&tools));
    journal_save(run);
    if (streq(before.hex, view->hash.hex))
        return;
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "view_hash", view->hash.hex);
    json_add_raw(&fields, "tools", buf_str(&tools));
    buf_putc(&fields, '}');
    broker_record("view", run_origin(run), NULL, &fields);
    broker_wake();
}

static void unload(View *view, size_t index) {
    view->loaded.data[index]->loaded = false;
    vec_remove(&view->loaded, index);
}

void view_unload_all(Run *run) {
    while (run->view.loaded.count)
        unload(&run->view, 0);
    publish(run);
}

/* Returns how many tools ask to be listed. */
static size_t classify(View *view, RunServer *run_server) {
    const ServerConfig *server = config_server(broker.config, run_server->name);
    SCOPED(Map) read_only = {0};
    size_t direct = 0;
    if (server)
        VEC_EACH (name, &server->read_only.names)
            map_put(&read_only, str(*name), run_server);
    VEC_EACH (entry, &run_server->entries) {
        entry->exposure = exposure_of(run_server->run, server, entry->tool->name);
        entry->read_only = server && server->read_only.given
                               ? map_get(&read_only, str(entry->tool->name)) != NULL
                               : entry->tool->read_only_hint;
        entry->was_shown |= entry->exposure != EXPOSURE_HIDDEN;
        if (!entry->tool->for_model && entry->exposure != EXPOSURE_HIDDEN) {
            entry->exposure = EXPOSURE_DIRECT; /* so that no search or list has it */
            vec_push(&view->for_apps, entry);
            continue;
        }
        direct += entry->exposure == EXPOSURE_DIRECT;
        view->deferred += entry->exposure == EXPOSURE_DEFERRED;
        if (entry->exposure == EXPOSURE_GATEWAY)
            vec_push(&view->gateway, entry);
    }
    view->held += count_held(run_server);
    return direct;
}

static size_t less(size_t amount, size_t taken) {
    return amount > taken ? amount - taken : 0;
}

static size_t room_for_direct(const View *view) {
    size_t limit = broker.config->limits.tools;
    size_t reserved = MAX(SEARCH_MAX_RESULTS, MIN(limit / 4, MAX_RESERVED));
    return less(limit, count_builtins(view) + MIN(view->deferred, reserved));
}

void view_arrange(Run *run) {
    View *view = &run->view;
    size_t direct = 0;
    search_index_free(steal(&view->index));
    view->for_apps.count = 0;
    view->direct.count = view->gateway.count = view->deferred = view->overflow = view->held = 0;
    view->commands = broker.config->commands_enabled &&
                     policy_lists(broker.policy, &run->caller, COMMAND_SERVER, COMMAND_TOOL);
    VEC_EACH (run_server, &run->servers)
        direct += classify(view, run_server);

    view->overflow = direct > room_for_direct(view); /* the gateway's own tools then take room */
    size_t room = room_for_direct(view);
    view->overflow = less(direct, room);
    VEC_EACH (run_server, &run->servers) {
        VEC_EACH (entry, &run_server->entries) {
            if (entry->exposure != EXPOSURE_DIRECT || !entry->tool->for_model)
                continue;
            if (view->direct.count < room) {
                vec_push(&view->direct, entry);
            } else {
                entry->exposure = EXPOSURE_GATEWAY;
                vec_push(&view->gateway, entry);
            }
        }
    }
    view->room_to_load =
        less(broker.config->limits.tools, count_builtins(view) + view->direct.count);
    for (size_t i = view->loaded.count; i-- > 0;)
        if (view->loaded.data[i]->exposure != EXPOSURE_DEFERRED)
            unload(view, i);
    while (view->loaded.count > view->room_to_load)
        unload(view, 0);
    publish(run);
}

static SearchIndex *index_deferred(const Run *run) {
    SearchIndex *index = search_index_new();
    SCOPED(Buf) scratch = {0};
    VEC_EACH (run_server, &run->servers) {
        if (run_server->state == RUN_SERVER_JOINED)
            search_index_begin(index, str(run_server->name), str(run_server->frozen->instructions));
        VEC_EACH (entry, &run_server->entries)
            if (entry->exposure == EXPOSURE_DEFERRED)
                search_index_add(
                    index, entry, str(entry->tool->name),
                    json_string(json_get(entry->tool->definition, "description"), &scratch));
    }
    return index;
}

size_t view_find(Run *run, Str query, RunTool **best, size_t limit) {
    View *view = &run->view;
    if (!view->index)
        view->index = index_deferred(run);
    RunTool *named = map_get(&run->by_name, query);
    size_t count = 0;
    if (named && named->exposure == EXPOSURE_DEFERRED && limit > 0)
        best[count++] = named;
    else
        count = search_index_find(view->index, query, (void **)best, limit);
    return count;
}

size_t view_search(Run *run, Str query, RunTool **best, size_t limit) {
    View *view = &run->view;
    const size_t count = view_find(run, query, best, MIN(limit, view->room_to_load));
    for (size_t i = 0; i < count; i++) {
        if (!best[i]->loaded)
            vec_push(&view->loaded, best[i]);
        best[i]->loaded = true;
    }
    /* What this search found stays, however long ago it was first loaded. */
    for (size_t i = 0; view->loaded.count > view->room_to_load;) {
        bool found = false;
        for (size_t j = 0; j < count; j++)
            found |= best[j] == view->loaded.data[i];
        if (found)
            i++;
        else
            unload(view, i);
    }
    if (count > 0)
        publish(run);
    return count;
}

void view_clear(View *view) {
    vec_clear(&view->direct);
    vec_clear(&view->gateway);
    vec_clear(&view->for_apps);
    vec_clear(&view->loaded);
    search_index_free(view->index);
}
