#include "supervisor/daemon/connectors/review_connector.h"

#include "protocol/config/environment.h"
#include "supervisor/daemon/core/child.h"

#define MAX_CONNECTORS 8

static void on_ended(void *context, Child *child) {
    Workspace *workspace = context;
    for (size_t i = 0; i < workspace->connectors.count; i++)
        if (workspace->connectors.data[i].child == child)
            vec_remove(&workspace->connectors, i);
}

static Digest connector_name(const Session *session, List environment) {
    const Digest headers = digest_of_list(strings_list(&session->review->remote));
    const Digest variables = digest_of_list(environment);
    return DIGEST_OF(str(session->workspace->supervisor->salt), str(session->review->url),
                     str(headers.hex), str(variables.hex));
}

bool review_connector_get(const Session *session, Digest *name, Error *error) {
    Workspace *workspace = session->workspace;
    SCOPED(Strings) environment = {0};
    environment_add_network(&environment, strings_list(&session->environment), true);
    *name = connector_name(session, strings_list(&environment));
    VEC_EACH (connector, &workspace->connectors)
        if (streq(connector->name.hex, name->hex) && !connector->child->leaving)
            return true;

    if (workspace->connectors.count == MAX_CONNECTORS) {
        child_kill(workspace->connectors.data[0].child, "newer connectors took its place");
        child_release(&workspace->connectors.data[0].child);
        vec_remove(&workspace->connectors, 0);
    }
    int ends[2];
    if (!link_pair(ends, error))
        return false;
    AUTO_CLOSE int connector_end = ends[0];
    AUTO_CLOSE int reviewer_end = ends[1];
    ChildSpec spec = {.role = ROLE_CONNECTOR,
                      .ctx = &workspace->ctx,
                      .handler = {.ended = on_ended, .context = workspace}};
    Child *child = child_start(workspace->supervisor, &spec, error);
    if (!child)
        return false;
    vec_push(&workspace->connectors, (Connector){*name, child});
    link_send(child->link, connect_to, .url = session->review->url,
              .headers = strings_list(&session->review->remote), .env = strings_list(&environment),
              .link = steal_fd(&connector_end));
    link_send(child_link(workspace->reviewer.child), wire_connector, .connector = name->hex,
              .link = steal_fd(&reviewer_end));
    return true;
}

void review_connectors_release(Workspace *workspace) {
    VEC_EACH (connector, &workspace->connectors)
        child_release(&connector->child);
    vec_clear(&workspace->connectors);
}
