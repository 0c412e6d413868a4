/* The gate on a whole exchange over HTTP: "push" or "fetch", the advertisement, what git says, and
 * the remote's answer to each request, parted by "\n--\n". The courier allows all of a fetch, and
 * nothing of a push. */
#include "supervisor/git/gate/gate.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/git/stream.h"

#include <sys/socket.h>

#define PARTING "\n--\n"
#define MAX_ANSWERS 4

FUZZ(input) {
    const bool push = str_equal(fuzz_take_until(&input, PARTING), str("push"));
    int ends[2];
    assert(link_pair(ends, IGNORE_ERROR));
    AUTO(Link) *courier = link_new(ends[0], ROLE_GIT, ROLE_GIT_GATE, NULL);
    AUTO(Link) *to_courier = link_new(ends[1], ROLE_GIT_GATE, ROLE_GIT, NULL);
    Gate gate = {.courier = to_courier, .out = stream_of(str("")), .to = -1, .stateless = true};
    gate.from = stream_of(fuzz_take_until(&input, PARTING));
    gate.in = stream_of(fuzz_take_until(&input, PARTING));
    for (int i = 0; !push && i < MAX_ANSWERS; i++)
        link_send(courier, git_channel, true, stream_of(fuzz_take_until(&input, PARTING)),
                  stream_of(str("")));
    link_send(courier, git_refused, "no");
    assert(link_drain(courier, -1, IGNORE_ERROR) && shutdown(ends[0], SHUT_RDWR) == 0);
    assert(link_pair(ends, IGNORE_ERROR) && close(ends[0]) == 0);
    AUTO(Link) *helper = gate.helper = link_new(ends[1], ROLE_GIT_GATE, ROLE_GIT_HELPER, NULL);
    if (gate_relay_advertisement(&gate, push))
        (push ? gate_push : gate_fetch)(&gate);
    int *all[] = {&gate.in, &gate.out, &gate.from, &gate.to};
    for (size_t i = 0; i < COUNT(all); i++)
        close_fd(all[i]);
    map_free_values(&gate.advertised);
}
