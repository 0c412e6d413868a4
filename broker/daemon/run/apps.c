/* The pages of MCP Apps that a run's tools name, and whose each is. */
#include "broker/daemon/run/run.h"

#define TAG_BYTES 8

/* To the agent all servers are one, so a URI that another server has is given a tag. */
static char *free_uri(const RunServer *run_server, const char *own) {
    char *uri = xstrdup(own);
    for (const App *app; (app = map_get(&run_server->run->apps, str(uri))) &&
                         (app->run_server != run_server || !streq(app->own_uri, own));) {
        Digest tag = DIGEST_OF(str(run_server->name), str(uri));
        free(uri);
        uri = xprintf(APP_SCHEME "%.*s.%s", TAG_BYTES, tag.hex, own + strlen(APP_SCHEME));
    }
    return uri;
}

void apps_assign(RunServer *run_server) {
    Map *apps = &run_server->run->apps;
    VEC_EACH (entry, &run_server->entries) {
        if (!entry->tool->app_uri)
            continue;
        AUTO_FREE char *uri = free_uri(run_server, entry->tool->app_uri);
        App *app = map_get(apps, str(uri));
        if (!app) {
            app = xalloc(sizeof(App) + strlen(uri) + 1);
            app->run_server = run_server;
            app->own_uri = entry->tool->app_uri;
            memcpy(app->uri, uri, strlen(uri) + 1);
            map_put(apps, str(uri), app);
        }
        entry->app = app;
        run_server->has_apps = true;
    }
}

RunTool *apps_find_tool(const Run *run, const char *own_name) {
    RunTool *found = NULL;
    VEC_EACH (run_server, &run->servers) {
        if (!run_server->has_apps)
            continue;
        VEC_EACH (entry, &run_server->entries) {
            if (!entry->tool->for_app || entry->exposure == EXPOSURE_HIDDEN ||
                !streq(entry->tool->name, own_name))
                continue;
            if (found)
                return NULL;
            found = entry;
        }
    }
    return found;
}
