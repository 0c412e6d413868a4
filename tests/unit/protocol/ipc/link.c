/* Both ends of each socket pair are in this process. */
#include "tests/unit/unit.h"

#include "protocol/base/clock.h"
#include "protocol/ipc/link.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* `link` is under test. `peer` is the other end, which can also be written to raw. */
typedef struct Ends {
    Link *link, *peer;
    size_t messages, bytes, closings;
    bool refuses, pauses, frees;
    Error fault;
} Ends;

static void ends_clear(Ends *ends) {
    link_free(ends->link);
    link_free(ends->peer);
}
DEFINE_SCOPED(Ends, ends_clear)

static bool on_message(void *context, Message *message) {
    Ends *ends = context;
    if (message->type == MESSAGE_status_report) {
        assert_int_equal(message->status_report.id, ends->messages);
        ends->bytes += message->status_report.json.len;
    }
    ends->messages++;
    link_pause(ends->link, ends->pauses);
    if (ends->frees)
        link_free(steal(&ends->link));
    return !ends->refuses;
}

static void on_closed(void *context, const char *fault) {
    Ends *ends = context;
    link_free(steal(&ends->link));
    ends->closings++;
    error_set(&ends->fault, "%s", fault ?: "none");
}

static void ends_open(Ends *ends, Role self, Role peer, bool served) {
    int fds[2];
    assert_true(link_pair(fds, IGNORE_ERROR));
    ends->link =
        link_new(fds[0], self, peer, served ? &(LinkHandler){on_message, on_closed, ends} : NULL);
    ends->peer = link_new(fds[1], peer, self, NULL);
}

static void serve(void) {
    event_base_loop(loop(), EVLOOP_NONBLOCK);
}

/* Attaches `fd_count` copies of `fd`. */
static void send_raw(const Ends *ends, Str bytes, int fd, size_t fd_count) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(16 * sizeof(int))];
    } control = {.header = {CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < fd_count; i++)
        memcpy(control.bytes + CMSG_LEN(i * sizeof(int)), &fd, sizeof(int));
    struct msghdr header = {.msg_iov = &(struct iovec){(void *)bytes.data, bytes.len},
                            .msg_iovlen = 1,
                            .msg_control = fd_count ? control.bytes : NULL,
                            .msg_controllen = fd_count ? CMSG_SPACE(fd_count * sizeof(int)) : 0};
    assert_int_equal(sendmsg(link_fd(ends->peer), &header, 0), bytes.len);
}

static void send_header(const Ends *ends, unsigned type, size_t length) {
    uint64_t header = htobe64((uint64_t)length << 32 | type << 16);
    send_raw(ends, (Str){(char *)&header, FRAME_HEADER_BYTES}, -1, 0);
}

static void assert_ends(Link *link, ErrorCode code, const char *words) {
    Error error;
    assert_null(link_wait(link, 0, &error));
    assert_int_equal(error.code, code);
    if (!strstr(error.text, words))
        fail_msg("%s", error.text);
}

/* Whether every copy of this pipe's writing end was closed. */
static bool is_abandoned(int reading) {
    return read(reading, &(char){0}, 1) == 0;
}

TEST(each_header_is_held_against_the_table_before_its_body_comes) {
    for (MessageType type = 0; type < MESSAGE_TYPES; type++)
        for (Role self = ROLE_CLI; self <= ROLE_CONSOLE; self <<= 1)
            for (Role peer = ROLE_CLI; peer <= ROLE_CONSOLE; peer <<= 1) {
                const MessageRule *rule = message_rule(type);
                SCOPED(Ends) at_cap = {0};
                ends_open(&at_cap, self, peer, false);
                send_header(&at_cap, type, rule->cap);
                if (!(rule->from & peer) || !(rule->to & self)) {
                    assert_ends(at_cap.link, ERROR_PROTOCOL, "that its role may not send");
                    continue;
                }
                assert_ends(at_cap.link, ERROR_TIMED_OUT, "no answer");
                SCOPED(Ends) past_cap = {0};
                ends_open(&past_cap, self, peer, false);
                send_header(&past_cap, type, rule->cap + 1);
                assert_ends(past_cap.link, ERROR_PROTOCOL, "over its size limit");
            }
}

TEST(a_broker_cannot_speak_for_a_person_or_the_reviewer) {
    const MessageType types[] = {MESSAGE_approval_decide, MESSAGE_command_verdict, MESSAGE_launch};
    for (size_t i = 0; i < COUNT(types); i++) {
        SCOPED(Ends) ends = {0};
        ends_open(&ends, ROLE_SUPERVISOR, ROLE_BROKER, false);
        send_header(&ends, types[i], 1);
        assert_ends(ends.link, ERROR_PROTOCOL, "the broker sent a");
    }
}

TEST(nothing_is_delivered_after_a_fault) {
    static const struct {
        unsigned type;
        Str body;
        const char *fault;
    } rows[] = {
        {MESSAGE_TYPES, {"\x90", 1}, "the broker sent a message of unknown type"},
        {MESSAGE_ready, {"\x90\x90", 2}, "the broker sent a ready message that is malformed"},
        {MESSAGE_ready, {"", 0}, "the broker sent a ready message that is malformed"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        SCOPED(Ends) ends = {0};
        ends_open(&ends, ROLE_SUPERVISOR, ROLE_BROKER, true);
        link_send(ends.peer, ready);
        send_header(&ends, rows[i].type, rows[i].body.len);
        send_raw(&ends, rows[i].body, -1, 0);
        link_send(ends.peer, ready);
        serve();
        assert_int_equal(ends.messages, 1);
        assert_int_equal(ends.closings, 1);
        assert_string_equal(ends.fault.text, rows[i].fault);
    }
}

TEST(a_handler_may_refuse_or_free_its_link) {
    for (int frees = 0; frees < 2; frees++) {
        SCOPED(Ends) ends = {.frees = frees, .refuses = !frees};
        ends_open(&ends, ROLE_SUPERVISOR, ROLE_BROKER, true);
        link_send(ends.peer, ready);
        link_send(ends.peer, ready);
        serve();
        assert_int_equal(ends.messages, 1);
        assert_string_equal(ends.fault.text,
                            frees ? "" : "the broker sent a ready message out of turn");
        assert_ends(ends.peer, ERROR_CLOSED, "the supervisor has gone");
        Error error;
        assert_false(link_try_send(ends.peer, MESSAGE_OF(ready), &error));
        assert_int_equal(error.code, ERROR_CLOSED);
    }
}

TEST(frames_arrive_in_order_however_they_are_cut) {
    SCOPED(Ends) ends = {0};
    SCOPED(Buf) frame = {0};
    ends_open(&ends, ROLE_SUPERVISOR, ROLE_BROKER, true);
    assert_true(message_encode(&frame, MESSAGE_OF(status_report, .json = str("{}")), IGNORE_ERROR));
    for (size_t i = 0; i < frame.len; i++) {
        assert_int_equal(ends.messages, 0);
        send_raw(&ends, (Str){frame.data + i, 1}, -1, 0);
        serve();
    }
    AUTO_FREE char *large = xalloc(MIB);
    size_t bytes = 2;
    for (size_t id = 1; id < 20; bytes += MIB >> id++)
        assert_true(link_send(ends.peer, status_report, .id = id, .json = {large, MIB >> id}));
    Error error;
    assert_false(link_try_send(ends.peer, MESSAGE_OF(status_report, .json = {large, MIB}), &error));
    assert_int_equal(error.code, ERROR_TOO_LARGE);
    while (!link_drain(ends.peer, 0, IGNORE_ERROR))
        serve();
    serve();
    assert_int_equal(ends.messages, 20);
    assert_int_equal(ends.bytes, bytes);
    assert_int_equal(ends.closings, 0);
}

TEST(a_paused_link_keeps_what_a_departed_peer_sent) {
    SCOPED(Ends) ends = {.pauses = true};
    ends_open(&ends, ROLE_SUPERVISOR, ROLE_BROKER, true);
    for (size_t id = 0; id < 3; id++)
        link_send(ends.peer, status_report, .id = id);
    link_free(steal(&ends.peer));
    link_send(ends.link, finish);
    for (size_t count = 1; count <= 3; count++) {
        serve();
        assert_int_equal(ends.messages, count);
        assert_int_equal(ends.closings, 0);
        link_pause(ends.link, false);
    }
    serve();
    assert_int_equal(ends.closings, 1);
    assert_string_equal(ends.fault.text, "none");
}

TEST(descriptors_stay_with_their_message_in_a_full_queue) {
    SCOPED(Ends) ends = {0};
    AUTO_FREE char *large = xalloc(100 * KIB);
    int reading[12];
    ends_open(&ends, ROLE_BROKER, ROLE_SUPERVISOR, false);
    for (size_t i = 0; i < COUNT(reading); i++) {
        int fds[2];
        assert_int_equal(pipe2(fds, O_NONBLOCK), 0);
        reading[i] = fds[0];
        assert_true(link_send(ends.peer, configure, .config = {large, i % 3 ? 0 : 100 * KIB}));
        assert_true(link_send(ends.peer, wire, .role = i, .link = fds[1]));
    }
    for (size_t i = 0; i < COUNT(reading);) {
        link_drain(ends.peer, 0, IGNORE_ERROR);
        Error error;
        Message *message = link_wait(ends.link, 0, &error);
        assert_true(message || error.code == ERROR_TIMED_OUT);
        if (!message || message->type != MESSAGE_wire)
            continue;
        assert_int_equal(message->wire.role, i);
        assert_int_equal(fcntl(message->wire.link, F_GETFD), FD_CLOEXEC);
        assert_int_equal(write(message->wire.link, "x", 1), 1);
        assert_int_equal(read(reading[i++], &(char){0}, 1), 1);
    }
    assert_ends(ends.link, ERROR_TIMED_OUT, "no answer");
    for (size_t i = 0; i < COUNT(reading); i++) {
        assert_true(is_abandoned(reading[i]));
        close(reading[i]);
    }
}

TEST(a_wrong_number_of_descriptors_is_a_fault_and_leaks_none) {
    static const struct {
        size_t sent, delivered;
        const char *fault;
    } rows[] = {
        {0, 0, "without its descriptors"},
        {2, 0, "without its descriptors"},
        {3, 1, ""},
        {4, 1, "belong to no message"},
        {16, 0, "more descriptors than could be taken"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        SCOPED(Ends) ends = {0};
        SCOPED(Buf) frame = {0};
        int fds[2];
        assert_int_equal(pipe2(fds, O_NONBLOCK), 0);
        ends_open(&ends, ROLE_BROKER, ROLE_SUPERVISOR, true);
        assert_true(message_encode(&frame, MESSAGE_OF(process_started), IGNORE_ERROR));
        send_raw(&ends, buf_str(&frame), fds[1], rows[i].sent);
        close(fds[1]);
        serve();
        assert_int_equal(ends.messages, rows[i].delivered);
        assert_int_equal(ends.closings, *rows[i].fault != '\0');
        assert_non_null(strstr(ends.fault.text, rows[i].fault));
        assert_true(is_abandoned(fds[0]));
        close(fds[0]);
    }
}

TEST(a_send_that_fails_closes_its_descriptors) {
    int fds[2];
    assert_int_equal(pipe2(fds, O_NONBLOCK), 0);
    assert_false(link_send(NULL, wire, .link = fds[1]));
    assert_true(is_abandoned(fds[0]));
    close(fds[0]);
}

TEST(a_peer_that_stops_reading_is_at_fault) {
    SCOPED(Ends) ends = {0};
    Str config = {xalloc(12 * MIB), 12 * MIB};
    size_t queued = 0;
    ends_open(&ends, ROLE_SUPERVISOR, ROLE_BROKER, true);
    while (queued < 2 * LINK_MAX_QUEUED && link_send(ends.link, configure, .config = config))
        queued += config.len;
    free((void *)config.data);
    assert_in_range(queued, LINK_MAX_QUEUED, LINK_MAX_QUEUED + config.len);
    assert_int_equal(ends.closings, 0);
    serve();
    assert_string_equal(ends.fault.text, "the broker stopped reading");
}

static bool answer_at_length(void *context, Message *message UNUSED) {
    static const char json[64 * KIB];
    const Ends *ends = context;
    return link_send(ends->link, status_store, .json = {json, sizeof(json)});
}

static bool holds_little(void *context) {
    const Ends *ends = context;
    return link_held(ends->link) <= MIB;
}

TEST(whole_requests_cannot_pile_up_answers_past_the_owners_bound) {
    SCOPED(Ends) ends = {0};
    int fds[2];
    assert_true(link_pair(fds, IGNORE_ERROR));
    ends.link = link_new(fds[0], ROLE_SUPERVISOR, ROLE_CLI,
                         &(LinkHandler){answer_at_length, on_closed, &ends, holds_little});
    ends.peer = link_new(fds[1], ROLE_CLI, ROLE_SUPERVISOR, NULL);
    for (int asked = 0; asked < 256 && ends.link; asked++) {
        link_send(ends.peer, status_get);
        serve();
    }
    assert_string_equal(ends.fault.text, "the cli has too many unfinished messages");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_header_is_held_against_the_table_before_its_body_comes),
        cmocka_unit_test(a_broker_cannot_speak_for_a_person_or_the_reviewer),
        cmocka_unit_test(nothing_is_delivered_after_a_fault),
        cmocka_unit_test(a_handler_may_refuse_or_free_its_link),
        cmocka_unit_test(frames_arrive_in_order_however_they_are_cut),
        cmocka_unit_test(a_paused_link_keeps_what_a_departed_peer_sent),
        cmocka_unit_test(descriptors_stay_with_their_message_in_a_full_queue),
        cmocka_unit_test(a_wrong_number_of_descriptors_is_a_fault_and_leaks_none),
        cmocka_unit_test(a_send_that_fails_closes_its_descriptors),
        cmocka_unit_test(a_peer_that_stops_reading_is_at_fault),
        cmocka_unit_test(whole_requests_cannot_pile_up_answers_past_the_owners_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
