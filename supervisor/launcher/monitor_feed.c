#include "supervisor/launcher/monitor_feed.h"

typedef struct OwedFlush {
    uint64_t id;
    const LiveSandbox *by;
} OwedFlush;

static Buf config_frame;
static int serving_page = -1; /* until the server's monitor has it */
static VEC(OwedFlush) owed;

static void send_to_all(const Message *message) {
    const LiveSandbox *live;
    TAILQ_FOREACH (live, &launcher.sandboxes, entry)
        if (link_send_message(live->monitor, message) && message->type == MESSAGE_flush)
            vec_push(&owed, (OwedFlush){message->flush.id, live});
}

static void answer_unless_owed(uint64_t id) {
    VEC_EACH (flush, &owed)
        if (flush->id == id)
            return;
    link_send(launcher.supervisor, flushed, .id = id);
}

bool monitor_feed_take(Message *message) {
    switch (message->type) {
    case MESSAGE_serving_page:
        close_fd(&serving_page);
        serving_page = steal_fd(&message->serving_page.page);
        return true;
    case MESSAGE_configure:
        buf_resize(&config_frame, 0);
        send_to_all(message);
        return message_encode(&config_frame, message, IGNORE_ERROR);
    case MESSAGE_flush:
        send_to_all(message);
        answer_unless_owed(message->flush.id);
        return true;
    case MESSAGE_launch_approved:
    case MESSAGE_boundary_answer:
        send_to_all(message);
        return true;
    default:
        return false;
    }
}

void monitor_feed_open(const LiveSandbox *live) {
    link_send_frames(live->monitor, buf_str(&config_frame));
    if (serving_page >= 0)
        link_send(live->monitor, serving_page, .page = steal_fd(&serving_page));
}

/* With an `id` of 0, all that it owes. */
void monitor_feed_take_flushed(const LiveSandbox *live, uint64_t id) {
    for (size_t i = owed.count; i-- > 0;) {
        const OwedFlush flush = owed.data[i];
        if (flush.by != live || (id && flush.id != id))
            continue;
        vec_remove(&owed, i);
        answer_unless_owed(flush.id);
    }
}

void monitor_feed_forget(const LiveSandbox *live) {
    monitor_feed_take_flushed(live, 0);
}
