/* A push: reads its updates, finds out which are forced, and puts them to the courier. */
#include "supervisor/git/gate/gate.h"

#include "protocol/base/file.h"
#include "supervisor/git/gate/ancestry.h"
#include "supervisor/git/wire/packet.h"

#include <unistd.h>

#define SIDE_BAND_BYTES 60000

/* A remote applies an update only while the ref still has the old id, so the answer stays true. */
static bool is_forced(Gate *gate, const RefUpdate *update) {
    const char *advertised = map_get(&gate->advertised, str(update->ref));
    if (update->deletes)
        return false;
    if (update->creates)
        return advertised;
    if (!advertised || !streq(advertised, update->old_id) || starts_with(update->ref, "refs/tags/"))
        return true;
    link_send(gate->helper, git_history_wanted, update->old_id, update->new_id);
    Message *answer = link_wait(gate->helper, -1, IGNORE_ERROR);
    AUTO_CLOSE int commits =
        answer && answer->type == MESSAGE_git_history ? steal_fd(&answer->git_history.commits) : -1;
    return commits < 0 || !ancestry_is_proven(update, commits);
}

/* Answers as a remote that declines would, so that git lists the refs and fails in its usual way.
 */
static void decline(Gate *gate, const Push *push) {
    static char pack[64 * KIB];
    List capabilities = strings_list(&push->capabilities);
    SCOPED(Buf) report = {0};
    SCOPED(Buf) banded = {0};
    RefUpdate update;
    bool has_pack = false;
    if (!list_has(capabilities, "report-status") && !list_has(capabilities, "report-status-v2"))
        return;
    packet_put(&report, str("unpack ok\n"));
    LIST_EACH (text, strings_list(&push->updates)) {
        ref_update_parse(&update, text);
        AUTO_FREE char *line = xprintf("ng %s stopped by Postern, and not sent\n", update.ref);
        packet_put(&report, str(line));
        has_pack |= !update.deletes;
    }
    buf_puts(&report, PACKET_FLUSH);
    while (has_pack && read(gate->in, pack, sizeof(pack)) > 0)
        continue;
    for (size_t at = 0; at < report.len; at += SIDE_BAND_BYTES) {
        const Str part = {report.data + at, MIN(SIDE_BAND_BYTES, report.len - at)};
        buf_printf(&banded, "%04zx\1", part.len + 1 + PACKET_HEAD_BYTES);
        buf_put(&banded, part);
    }
    buf_puts(&banded, PACKET_FLUSH);
    fd_write_all(gate->out, buf_str(list_has(capabilities, "side-band-64k") ? &banded : &report),
                 IGNORE_ERROR);
}

void gate_push(Gate *gate) {
    SCOPED(Push) push = {0};
    SCOPED(Buf) forced = {0};
    RefUpdate update;
    bool has_pack = false;
    if (!push_read(&push, gate->in, &gate->problem))
        error_prefix(&gate->problem, "nothing of this push was sent");
    if (gate->problem.text[0] || !push.updates.count)
        return;
    LIST_EACH (text, strings_list(&push.updates)) {
        ref_update_parse(&update, text);
        buf_putc(&forced, (char)is_forced(gate, &update));
        has_pack |= !update.deletes;
    }
    if (!gate_open_channel(gate,
                           MESSAGE_OF(git_push, strings_list(&push.updates), buf_str(&forced),
                                      strings_list(&push.shallow), strings_list(&push.capabilities),
                                      strings_list(&push.options)))) {
        decline(gate, &push);
        return;
    }
    if (!has_pack) /* git closes its end only after a pack */
        close_fd(&gate->to);
    gate_pump(gate);
}
