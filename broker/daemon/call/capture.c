#include "broker/daemon/call/capture.h"

#include "broker/daemon/core/broker.h"
#include "protocol/ipc/store.h"

#include <inttypes.h>

/* For all running commands together. Past it, each keeps only what will be shown. */
#define MAX_KEPT_BYTES (256 * MIB)
#define NOTE_BYTES 64

static size_t kept_bytes;

void capture_add(Capture *capture, Str bytes, size_t shown) {
    shown += mask_reach(broker.masker); /* a secret may lie across a cut */
    size_t max = kept_bytes < MAX_KEPT_BYTES ? MAX(shown, STORE_MAX_ATTACHMENT) : shown;
    size_t room = capture->end.len || capture->start.len > max ? 0 : max - capture->start.len;
    size_t taken = MIN(room, bytes.len);
    capture->total += bytes.len;
    kept_bytes += taken;
    buf_put(&capture->start, (Str){bytes.data, taken});
    buf_put(&capture->end, (Str){bytes.data + taken, bytes.len - taken});
    if (capture->end.len > 2 * shown)
        buf_consume(&capture->end, capture->end.len - shown);
}

void capture_put_ends(const Capture *capture, size_t max, Buf *out) {
    if (capture->total <= max) {
        buf_put(out, buf_str(&capture->start));
        return;
    }
    size_t half = (max - MIN(max, NOTE_BYTES)) / 2;
    SCOPED(Buf) last = {0};
    size_t needed = half + mask_reach(broker.masker);
    if (capture->end.len < needed)
        buf_put(&last, str_tail(buf_str(&capture->start), needed));
    buf_put(&last, buf_str(&capture->end));
    Str head = mask_safe_head(broker.masker, buf_str(&capture->start), half);
    Str tail = mask_safe_tail(broker.masker, buf_str(&last), half);
    buf_put(out, head);
    buf_printf(out, "\n[... %" PRIu64 " bytes left out ...]\n",
               capture->total - head.len - tail.len);
    buf_put(out, tail);
}

void capture_clear(Capture *capture) {
    kept_bytes -= capture->start.len;
    buf_clear(&capture->start);
    buf_clear(&capture->end);
}
