/* The test plays the supervisor and the agent to a broker in its own process. */
#include "broker/daemon/session/session.h"

#include "broker/daemon/frontend/supervisor_link.h"
#include "protocol/ipc/link.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

static void configure(Link *supervisor) {
    Error error;
    SCOPED(Buf) shared = {0};
    AUTO(ConfigFile) *file = must(config_file_load("/nonexistent/config.json", true, &error));
    AUTO(Config) *config = must(config_new(file, "/work", "/home", &error));
    config_share(config, &shared);
    link_send(supervisor, configure, .config = buf_str(&shared), .workspace = "/work",
              .user = "user", .home = "/home");
    event_base_loop(loop(), EVLOOP_NONBLOCK);
    broker.config->limits.message_bytes = KIB;
}

TEST(a_session_that_has_lost_a_reply_closes_even_if_its_agent_catches_up) {
    int link[2], in[2], out[2];
    assert_true(link_pair(link, IGNORE_ERROR));
    assert_int_equal(pipe2(in, O_CLOEXEC) | pipe2(out, O_CLOEXEC), 0);
    broker_start(link[0]);
    static Link *supervisor; /* the broker exits if it closes */
    supervisor = link_new(link[1], ROLE_SUPERVISOR, ROLE_BROKER, NULL);
    configure(supervisor);
    link_send(supervisor, session_open, .session = 1, .verb = SESSION_VERB_STDIO, .run = "run",
              .in = in[0], .out = out[1]);
    event_base_loop(loop(), EVLOOP_NONBLOCK);
    AgentSession *session = must(session_by_id(1));

    /* Just over the bound, so that the next write to the pipe brings it below. */
    const size_t unread = 16 * MIB + 2 * KIB + 1;
    Buf *queue = session_output(session, MAIN_CHANNEL);
    memset(buf_reserve(queue, unread), '\n', unread);
    buf_resize(queue, unread);
    assert_ptr_not_equal(session_output(session, MAIN_CHANNEL), queue);
    event_base_loop(loop(), EVLOOP_NONBLOCK);
    assert_null(session_by_id(1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_that_has_lost_a_reply_closes_even_if_its_agent_catches_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
