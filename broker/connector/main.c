/* postern-connector: talks to one remote peer, and alone holds the key to it. */
#include "broker/connector/core/confinement.h"
#include "broker/connector/egress/egress.h"
#include "broker/connector/egress/offer.h"
#include "broker/connector/forward/forward.h"
#include "broker/connector/listener/listener.h"
#include "broker/connector/oauth/oauth.h"
#include "broker/connector/remote/exchange.h"
#include "protocol/base/log.h"

static bool on_supervisor_message(void *context, Message *message) {
    bool *has_peer = context;
    if (message->type == MESSAGE_tls_keys)
        return tls_take_keys(&message->tls_keys);
    if (message->type == MESSAGE_egress_listener)
        return egress_add_listener(&message->egress_listener);
    if (message->type == MESSAGE_boundary_answer)
        return offer_take_answer(&message->boundary_answer);
    if (message->type == MESSAGE_egress_close)
        egress_close();
    if (*has_peer)
        return message->type == MESSAGE_login_lent &&
               saved_login_take_lent(message->login_lent.login);
    *has_peer = true;
    if (message->type == MESSAGE_connect_to)
        review_open(&message->connect_to);
    else if (message->type == MESSAGE_remote_open)
        relay_open(&message->remote_open);
    else if (message->type == MESSAGE_remote_login)
        login_open(&message->remote_login);
    else if (message->type == MESSAGE_tls_serve)
        tls_serve(&message->tls_serve);
    else if (message->type == MESSAGE_jwks_fetch)
        jwks_fetch(server.supervisor, &message->jwks_fetch);
    else if (message->type == MESSAGE_egress_open)
        egress_open(server.supervisor, &message->egress_open);
    else if (message->type == MESSAGE_forward_open && message->forward_open.otlp)
        otlp_open(&message->forward_open);
    else if (message->type == MESSAGE_forward_open)
        syslog_run(&message->forward_open);
    else
        return false;
    return true;
}

int main(int argc, char **argv) {
    static bool has_peer;
    ChildStart start;
    Error error;
    if (!child_start_parse(&start, argc, argv)) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    if (!http_setup(&error) || !connector_confine(&start, &error))
        log_fatal("%s", error.text);
    server.supervisor =
        link_new(CHILD_LINK_FD, ROLE_CONNECTOR, ROLE_SUPERVISOR,
                 &(LinkHandler){on_supervisor_message, connector_on_closed, &has_peer});
    link_send(server.supervisor, ready);
    return event_base_dispatch(loop()) < 0;
}
