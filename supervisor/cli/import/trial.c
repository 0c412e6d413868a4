/* Starting each imported server once, as an agent's first session would. */
#include "supervisor/cli/connection.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/mcp.h"
#include "supervisor/cli/output.h"

#include <errno.h>
#include <unistd.h>

static const char *workspace_of(const Import *import, const ImportedServer *server) {
    if (server->folder)
        return server->folder;
    /* Where a project has a server of the same name, that one would be tried in its place. */
    return config_entry(import, import->workspace, server->as) ? import->home : import->workspace;
}

static bool is_due(const Import *import, const ImportedServer *server, const char *workspace) {
    return server->progress == SERVER_COPIED && streq(workspace_of(import, server), workspace);
}

static void settle(ImportedServer *server, const char *problem) {
    server->progress = SERVER_FAILED;
    say("  %s did not start:", server->as);
    say_lines("    ", str(problem));
}

static void read_report(Import *import, const char *workspace, const Json *item) {
    SCOPED(Strings) texts = {0};
    VEC_EACH (origin, &import->origins)
        VEC_EACH (server, &(*origin)->servers) {
            if (!is_due(import, server, workspace) ||
                !json_string_is(json_get(item, "name"), server->as))
                continue;
            if (json_get(item, "problem")) {
                settle(server, member_text(&texts, item, "problem"));
            } else if (json_get(item, "era")) {
                server->progress = SERVER_READY;
                say("  %s started, with %s tools", server->as, member_text(&texts, item, "tools"));
            }
        }
}

static bool read_reports(Import *import, const char *workspace, Error *error) {
    bool absent;
    AUTO(Link) *link = connect_running(import->options, &absent, error);
    if (!link)
        return false;
    link_send_message(link, &(Message){.type = MESSAGE_status_get});
    const Message *message;
    while ((message = answer_next(link, ANSWER_WAIT_MS, error)) && message->type != MESSAGE_done) {
        SCOPED(JsonDoc) doc = {0};
        const Message_status_workspace *report = &message->status_workspace;
        if (message->type == MESSAGE_status_workspace &&
            (!report->workspace[0] || streq(report->workspace, workspace)))
            JSON_EACH (item, json_get(json_parse(&doc, report->json, error), "servers"))
                read_report(import, workspace, item);
    }
    return message != NULL;
}

static void try_workspace(Import *import, const char *workspace) {
    Options options = *import->options;
    Error error;
    options.verb = "tools";
    options.workspace = workspace;
    say("Starting the servers in %s ...", workspace);
    fflush(stdout);
    AUTO(Mcp) *mcp = mcp_open(&options, &error);
    if (mcp && mcp_list(mcp, &error) && read_reports(import, workspace, &error))
        error_set(&error, "Postern's config switches it off there");
    VEC_EACH (origin, &import->origins)
        VEC_EACH (server, &(*origin)->servers)
            if (is_due(import, server, workspace))
                settle(server, error.text);
}

/* One that runs has not seen the new servers yet. */
static bool reload(const Import *import, Error *error) {
    AUTO(Link) *link = control_connect(import->state_dir, import->config_path, error);
    if (!link)
        return true;
    link_send_message(link, &(Message){.type = MESSAGE_reload});
    return answer_expect(link, MESSAGE_done, error) || error->code == ERROR_CLOSED;
}

bool trial_run(Import *import, Error *error) {
    if (!reload(import, error))
        return false;
    VEC_EACH (origin, &import->origins)
        VEC_EACH (server, &(*origin)->servers) {
            bool gone = server->folder && access(server->folder, F_OK) < 0;
            if (server->progress != SERVER_COPIED || !(gone || server->disabled))
                continue;
            server->progress = SERVER_READY;
            if (gone)
                say("%s is not started, since %s does not exist.", server->as, server->folder);
        }
    VEC_EACH (origin, &import->origins)
        VEC_EACH (server, &(*origin)->servers)
            if (server->progress == SERVER_COPIED)
                try_workspace(import, workspace_of(import, server));
    return true;
}
