/* The start of a push. What is accepted is written anew, and must then read as the same push. */
#include "supervisor/git/wire/push.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/git/stream.h"

static bool read_from(Push *push, Str bytes) {
    AUTO_CLOSE int fd = stream_of(bytes);
    return push_read(push, fd, IGNORE_ERROR);
}

FUZZ(input) {
    SCOPED(Push) push = {0};
    SCOPED(Push) again = {0};
    SCOPED(Buf) sent = {0};
    SCOPED(Buf) sent_again = {0};
    if (!read_from(&push, input) || !push.updates.count)
        return;
    push_put(&sent, &push);
    assert(read_from(&again, buf_str(&sent)) && again.updates.count == push.updates.count);
    for (size_t i = 0; i < push.updates.count; i++)
        assert(streq(push.updates.data[i], again.updates.data[i]));
    push_put(&sent_again, &again);
    assert(str_equal(buf_str(&sent), buf_str(&sent_again)));
}
