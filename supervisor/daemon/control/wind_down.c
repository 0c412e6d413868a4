#include "supervisor/daemon/control/wind_down.h"

#include "protocol/ipc/session_verb.h"
#include "supervisor/daemon/core/record.h"

void wind_down_begin(Client *client, uint64_t limit_ms) {
    SCOPED(Buf) fields = audit_fields("drain");
    json_add_text(&fields, "role", role_name(ROLE_SUPERVISOR));
    json_add_number(&fields, "limit_ms", limit_ms);
    audit_record(client->supervisor, (Message_record){.event = "process"}, &fields);
    AUTO_FREE char *text =
        xprintf("Postern is about to stop or restart. Work that still runs in %llu s is ended",
                (unsigned long long)(limit_ms + 999) / 1000);
    const Client *other;
    TAILQ_FOREACH (other, &client->supervisor->clients, entry)
        if (other->session && !other->within && !other->session->is_hook)
            link_send(other->link, notice, text);
    client->winds_down = true;
    client_done(client, true, "");
}

bool wind_down_is_on(const Supervisor *supervisor) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->winds_down)
            return true;
    return false;
}

bool wind_down_admits(const Client *client, uint64_t verb, Error *error) {
    return client->within || (verb != SESSION_VERB_RUN && verb != SESSION_VERB_STDIO) ||
           !wind_down_is_on(client->supervisor) ||
           error_set(error, "Postern is about to stop or restart, and takes no new agent while "
                            "those that run finish; try again shortly");
}
