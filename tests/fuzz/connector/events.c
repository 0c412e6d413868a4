/* Server-sent events: where the bytes are cut must not matter. */
#include "broker/connector/remote/events.h"
#include "tests/fuzz/fuzz.h"

static void transcribe(Buf *out, Str input, size_t piece, size_t max) {
    Events events = {0};
    while (input.len) {
        Str bytes = fuzz_take(&input, piece);
        AUTO_FREE char *copy = fuzz_exact(bytes);
        for (bytes.data = copy; events_next(&events, &bytes, max);) {
            assert(!strpbrk(buf_text(&events.id), "\r\n")); /* it goes into a header */
            if (events.oversize) {
                buf_puts(out, "oversize\n");
                continue;
            }
            assert(events.data.len <= max + 16);
            json_add_string(out, "type", buf_str(&events.type));
            json_add_string(out, "data", buf_str(&events.data));
            json_add_string(out, "id", buf_str(&events.id));
            json_add_number(out, "retry", events.retry_ms);
        }
        assert(bytes.len == 0);
    }
    events_clear(&events);
}

FUZZ(input) {
    static const size_t limits[] = {24, MIB}, pieces[] = {1, 7};
    for (size_t limit = 0; limit < COUNT(limits); limit++) {
        SCOPED(Buf) whole = {0};
        transcribe(&whole, input, SIZE_MAX, limits[limit]);
        for (size_t piece = 0; piece < COUNT(pieces); piece++) {
            SCOPED(Buf) cut = {0};
            transcribe(&cut, input, pieces[piece], limits[limit]);
            assert(str_equal(buf_str(&whole), buf_str(&cut)));
        }
    }
}
