#include "supervisor/daemon/control/client.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/connectors/remote.h"
#include "supervisor/daemon/control/exposure.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/control/orphan.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/place.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define ACCEPT_AGAIN_US 100000
#define MAX_HELD_FOR_AGENT MIB /* on each connection from its sandbox */

/* Or a user could pile up links in auditd, and stay within every limit here. */
void client_close_store(Client *client) {
    if (client->store_end >= 0)
        shutdown(client->store_end, SHUT_RDWR);
    close_fd(&client->store_end);
    free(steal(&client->store_user));
}

void client_free(Client *client) {
    agent_free(client->agent);
    TAILQ_REMOVE(&client->supervisor->clients, client, entry);
    supervisor_changed(client->supervisor);
    approvals_forget_client(client);
    exposure_close(client);
    session_close(client->session);
    remote_release(client->login);
    gather_free(client->gather);
    held_request_free(client->held);
    held_request_free(client->placing);
    place_free(client->place);
    link_free(client->link);
    client_close_store(client);
    free(client->user);
    free(client->own_workspace);
    free(client->own_run);
    free(client->version);
    free(client->config);
    free(client);
}

static bool on_message(void *client, Message *message) {
    return client_take(client, message);
}

static bool is_within_bounds(void *context) {
    const Client *client = context;
    return may_hold_more(client) &&
           (!client->within || link_held(client->link) <= MAX_HELD_FOR_AGENT);
}

static void on_closed(void *context, const char *fault) {
    if (fault)
        log_line("%s", fault);
    client_free(context);
}

static Client *client_new(Supervisor *supervisor, const Identity *identity, int fd) {
    Client *client = NEW(Client);
    client->supervisor = supervisor;
    client->identity = *identity;
    client->user = account_name(client->identity.uid);
    client->store_end = -1;
    client->link = link_new(fd, ROLE_SUPERVISOR, ROLE_CLI,
                            &(LinkHandler){on_message, on_closed, client, is_within_bounds});
    TAILQ_INSERT_TAIL(&supervisor->clients, client, entry);
    return client;
}

void client_adopt(Agent *agent, int fd) {
    Client *client = client_new(agent->supervisor, &agent->owner->identity, fd);
    client->within = agent;
    if (!may_connect(client, IGNORE_ERROR))
        client_free(client);
}

static void on_connection(evutil_socket_t listener, short what UNUSED, void *context) {
    Supervisor *supervisor = context;
    Error error;
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    /* Out of descriptors, the socket stays readable; so then it is left alone for a moment. */
    bool starved = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;
    event_base_once(loop(), listener, starved ? EV_TIMEOUT : EV_READ, on_connection, supervisor,
                    starved ? &(struct timeval){0, ACCEPT_AGAIN_US} : NULL);
    if (fd < 0)
        return;
    Identity identity = {0};
    bool known = identity_of_peer(&identity, fd, &error);
    Client *client = client_new(supervisor, &identity, steal_fd(&fd));
    client->doubted = agents_reach_control(supervisor);
    if (!known || !may_connect(client, &error)) {
        client_done(client, false, error.text);
        client_free(client);
    }
}

bool clients_listen(Supervisor *supervisor, Error *error) {
    int listener = control_listen(supervisor->state_dir, error);
    return listener >= 0 &&
           (event_base_once(loop(), listener, EV_READ, on_connection, supervisor, NULL) == 0 ||
            error_set(error, "cannot watch the control socket"));
}

void clients_farewell(Supervisor *supervisor) {
    AUTO_FREE char *path = xprintf("%s/" STATE_SOCKET, supervisor->state_dir);
    const char *loss = supervisor->drain.loss.text;
    if (orphan_check(supervisor) == ORPHAN_NO)
        unlink(path);
    close_fd(&supervisor->lock); /* first, so that a `serve` right after `stop` gets it */
    Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->awaits_exit)
            client_done(client, !loss[0], loss);
}
