#include "supervisor/daemon/control/undo.h"

#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/core/record.h"

void undo_send_limits(Client *client) {
    link_send(client->link, undo_limits, client->supervisor->config->undo.keep_ms);
    client_done(client, true, "");
}

bool undo_record(Client *client, const Message_undo_report *report) {
    static const char *const actions[UNDO_STAGES] = {"begin", "done", "rolled_back"};
    if (report->stage >= UNDO_STAGES || !run_id_valid(report->id) || report->workspace[0] != '/')
        return false;
    if (store_full(client->supervisor->store)) {
        client_done(client, false, AUDIT_BACKLOG);
        return true;
    }
    SCOPED(Buf) fields = audit_fields(actions[report->stage]);
    json_add_text(&fields, "via", report->by_console ? "console" : "cli");
    if (report->stage == UNDO_BEGIN) {
        json_add_text(&fields, "of", report->of);
        json_add_bool(&fields, "forced", report->forced);
        json_open(&fields, "side_effect", '{');
        json_add_list(&fields, "target", report->paths);
        buf_putc(&fields, '}');
    }
    audit_record(client->supervisor,
                 (Message_record){.event = "undo",
                                  .user = client->user,
                                  .workspace = report->workspace,
                                  .call_id = report->id},
                 &fields);
    client_done(client, true, "");
    return true;
}
