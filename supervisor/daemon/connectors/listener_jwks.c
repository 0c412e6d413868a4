/* The keys of a listener's JWT issuer: from a file, or from a connector that lives for one fetch.
 */
#include "protocol/config/environment.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/launch.h"

#include <unistd.h>

static bool is_file(const Listener *listener) {
    return url_authority(listener->listen.jwks).len == 0;
}

bool jwks_prepare(const Listener *listener, Error *error) {
    SCOPED(Buf) json = {0};
    return !is_file(listener) || listener_read(listener, listener->listen.jwks, &json, error);
}

static void pass_on(const Listener *listener, Str json, const char *problem) {
    if (listener->workspace)
        link_send(workspace_link(listener->workspace), jwks, listener->id, json, problem);
}

static bool on_message(void *context, Message *message) {
    Listener *listener = context;
    if (message->type != MESSAGE_jwks)
        return false;
    pass_on(listener, message->jwks.json, message->jwks.problem);
    child_dismiss(&listener->fetcher);
    return true;
}

static void on_ended(void *context, Child *child) {
    Listener *listener = context;
    AUTO_FREE char *fate = child_fate(child);
    listener->fetcher = NULL;
    pass_on(listener, (Str){0}, fate);
}

static bool fetch(Listener *listener, Error *error) {
    SCOPED(Strings) environment = {0};
    ChildSpec spec = {.role = ROLE_CONNECTOR,
                      .ctx = &listener->workspace->ctx,
                      .quiet = true,
                      .handler = {on_message, on_ended, listener}};
    if (!(listener->fetcher = child_start(listener->supervisor, &spec, error)))
        return false;
    environment_add_network(&environment, (List)environ, true);
    link_send(listener->fetcher->link, jwks_fetch, .url = listener->listen.jwks,
              .env = strings_list(&environment));
    return true;
}

void jwks_send(Listener *listener) {
    SCOPED(Buf) json = {0};
    Error error;
    if (!listener->listen.jwks || !listener->workspace || listener->fetcher)
        return;
    if (is_file(listener) ? !listener_read(listener, listener->listen.jwks, &json, &error)
                          : !fetch(listener, &error))
        pass_on(listener, (Str){0}, error.text);
    else if (!listener->fetcher)
        pass_on(listener, buf_str(&json), "");
}
