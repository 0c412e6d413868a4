#include "supervisor/daemon/control/exposure.h"

#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/core/record.h"

typedef struct ExposedPort {
    TAILQ_ENTRY(ExposedPort) entry;
    Client *client;
    char *workspace, *run;
    uint64_t port, outside_port, connections;
    StoreWait *record_wait;
    bool recorded;
} ExposedPort;

static TAILQ_HEAD(, ExposedPort) ports = TAILQ_HEAD_INITIALIZER(ports);

static void record_port(const ExposedPort *port, const char *action) {
    SCOPED(Buf) fields = audit_fields(action);
    json_add_number(&fields, "port", port->port);
    json_add_number(&fields, "outside_port", port->outside_port);
    if (port->recorded)
        json_add_number(&fields, "connections", port->connections);
    audit_record(port->client->supervisor,
                 (Message_record){.event = "expose",
                                  .user = port->client->user,
                                  .workspace = port->workspace,
                                  .run = port->run},
                 &fields);
}

static void on_recorded(void *context, const char *problem) {
    ExposedPort *port = context;
    port->record_wait = NULL;
    port->recorded = !problem;
    client_done(port->client, !problem, problem);
}

static ExposedPort *port_of_client(const Client *client) {
    TAILQ_EACH_SAFE (port, &ports, entry)
        if (port->client == client)
            return port;
    return NULL;
}

static bool serves(const Client *client, const char *path) {
    const Workspace *workspace;
    TAILQ_FOREACH (workspace, &client->supervisor->workspaces, entry)
        if (workspace->identity.uid == client->identity.uid && path[0] &&
            streq(workspace->ctx.workspace, path))
            return true;
    return false;
}

bool exposure_open(Client *client, const Message_port_expose *request) {
    Store *store = client->supervisor->store;
    if (port_of_client(client) || (request->run[0] && !run_id_valid(request->run)))
        return false;
    if (store_full(store) || !serves(client, request->workspace)) {
        client_done(client, false,
                    store_full(store) ? AUDIT_BACKLOG : "you have no run in that workspace");
        return true;
    }
    ExposedPort *port = NEW(ExposedPort);
    *port = (ExposedPort){.client = client,
                          .workspace = xstrdup(request->workspace),
                          .run = xstrdup(request->run),
                          .port = request->port,
                          .outside_port = request->outside_port};
    TAILQ_INSERT_TAIL(&ports, port, entry);
    record_port(port, "open");
    port->record_wait = store_sync(store, on_recorded, port);
    return true;
}

bool exposure_covers(const Client *client, const Message_port_connect *request) {
    TAILQ_EACH_SAFE (port, &ports, entry) {
        if (port->recorded && port->client->identity.uid == client->identity.uid &&
            port->port == request->port && streq(port->run, request->run) &&
            streq(port->workspace, request->workspace)) {
            port->connections++;
            return true;
        }
    }
    return false;
}

void exposure_close(const Client *client) {
    ExposedPort *port = port_of_client(client);
    if (!port)
        return;
    record_port(port, "close");
    TAILQ_REMOVE(&ports, port, entry);
    store_cancel(&port->record_wait);
    free(port->workspace);
    free(port->run);
    free(port);
}
