#include "supervisor/daemon/control/api_keys.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"

#include <unistd.h>

static void on_read(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    Supervisor *supervisor = context;
    SCOPED(Strings) values = {0};
    supervisor->keys_read = NULL;
    /* One of the keys may just have been revoked, so then none holds. */
    if (problem)
        log_line("no API key is accepted until the next reload: %s", problem);
    for (size_t i = 0; !problem && i < count; i++)
        strings_add_owned(&values, str_dup(entries[i].value));
    TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
        if (listeners_use(workspace) &&
            !link_send(workspace_link(workspace), keys, .values = strings_list(&values)))
            workspace_end(workspace, "it could not be given the API keys");
    /* A broker answers the flush after it has taken the keys. */
    TAILQ_EACH_SAFE (client, &supervisor->clients, entry) {
        if (client->awaits_keys)
            gather_flush(client);
        client->awaits_keys = false;
    }
}

void api_keys_publish(Supervisor *supervisor) {
    store_cancel(&supervisor->keys_read);
    supervisor->keys_read = store_read(supervisor->store, SPACE_KEY, "", true, on_read, supervisor);
}

void api_keys_change(Client *client, const Message_key_change *change) {
    Supervisor *supervisor = client->supervisor;
    if (client->identity.uid != geteuid() && client->identity.uid != 0) {
        client_done(client, false, "only the supervisor's own user may change API keys");
        return;
    }
    store_write(supervisor->store, (Message_state_write){.space = SPACE_KEY,
                                                         .user = supervisor->user,
                                                         .key = change->id,
                                                         .value = change->value,
                                                         .remove = change->value.len == 0});
    SCOPED(Buf) fields = audit_fields(change->value.len ? "create" : "revoke");
    json_add_text(&fields, "key_id", change->id);
    json_add_text(&fields, "key_user", change->user);
    json_add_text(&fields, "role", change->role[0] ? change->role : NULL);
    audit_record(supervisor, (Message_record){.event = "token", .user = client->user}, &fields);
    client->awaits_keys = true;
    api_keys_publish(supervisor);
}
