#include "tests/unit/unit.h"

#include "protocol/ipc/message.h"

#define BODY(bytes) ((Str){bytes, sizeof(bytes) - 1})

static Str body_of(const Buf *frame) {
    return (Str){frame->data + FRAME_HEADER_BYTES, frame->len - FRAME_HEADER_BYTES};
}

static bool decodes(MessageType type, Str body) {
    AUTO_FREE char *exact = memcpy(xalloc(body.len), body.data, body.len);
    msgpack_zone *zone = must(msgpack_zone_new(KIB));
    Message message;
    bool decoded = message_decode(&message, type, (Str){exact, body.len}, zone, IGNORE_ERROR);
    msgpack_zone_free(zone);
    return decoded;
}

/* The widest numbers, and a little of everything else. */
static Message sample_of(MessageType type) {
    static const char *const texts[] = {"one", "", NULL};
    Message message = {.type = type};
    switch (type) {
#define U64(field) body->field = UINT64_MAX;
#define BOOL(field) body->field = true;
#define TEXT(field) body->field = #field;
#define BYTES(field) body->field = BODY("\0" #field);
#define TEXTS(field) body->field = texts;
#define FD(field)
#define MESSAGE(name, from, to, cap, fields)                                                       \
    case MESSAGE_##name: {                                                                         \
        UNUSED Message_##name *body = &message.name;                                               \
        fields break;                                                                              \
    }
#include "protocol/ipc/table.def"
    default:
        fail();
    }
    return message;
}

TEST(every_message_comes_back_whole_and_only_whole) {
    for (MessageType type = 0; type < MESSAGE_TYPES; type++) {
        SCOPED(Buf) frame = {0};
        SCOPED(Buf) again = {0};
        Message sent = sample_of(type), received;
        msgpack_zone *zone = must(msgpack_zone_new(KIB));
        Error error;
        if (!message_encode(&frame, &sent, &error) ||
            !message_decode(&received, type, body_of(&frame), zone, &error) ||
            !message_encode(&again, &received, &error))
            fail_msg("%s", error.text);
        assert_true(str_equal(buf_str(&frame), buf_str(&again)));
        MessageFds fds = message_fds(&received);
        for (size_t i = 0; i < fds.count; i++)
            assert_int_equal(*fds.data[i], -1);
        msgpack_zone_free(zone);

        Str body = body_of(&frame);
        for (size_t length = 0; length < body.len; length++)
            assert_false(decodes(type, (Str){body.data, length}));
        buf_putc(&frame, 0);
        assert_false(decodes(type, body_of(&frame)));
    }
    assert_null(message_rule(MESSAGE_TYPES));
}

/* Any version's command must be able to stop any version's supervisor. */
TEST(the_first_four_messages_keep_their_bytes) {
    SCOPED(Buf) frames = {0};
    Error error;
    assert_true(message_encode(&frames, MESSAGE_OF(hello, .version = "1"), &error));
    assert_true(message_encode(&frames, MESSAGE_OF(done, .ok = true, .text = "y"), &error));
    assert_true(message_encode(&frames, MESSAGE_OF(flush_all), &error));
    assert_true(message_encode(&frames, MESSAGE_OF(stop_all), &error));
    assert_true(str_equal(buf_str(&frames), BODY("\0\0\0\x08\0\0\x92\xc4\x02\x31\0\xc4\x01\0"
                                                 "\0\0\0\x06\0\x01\x92\xc3\xc4\x02y\0"
                                                 "\0\0\0\x01\0\x02\x90"
                                                 "\0\0\0\x01\0\x03\x90")));
}

TEST(fields_must_have_their_number_and_type) {
    /* `flushed` is a number and a text. */
    assert_true(decodes(MESSAGE_flushed, BODY("\x92\x01\xc4\x02x\0")));
    const Str bodies[] = {
        BODY("\x91\x01"),               /* too few */
        BODY("\x93\x01\xc4\x01\0\x01"), /* too many */
        BODY("\x92\xc4\x01\0\x01"),     /* swapped */
        BODY("\x92\xff\xc4\x01\0"),     /* negative */
        BODY("\x92\xc3\xc4\x01\0"),     /* a boolean */
        BODY("\x92\x01\xc0"),           /* nil */
        BODY("\x92\x01\xa1\0"),         /* msgpack's own string */
        BODY("\x92\x01\xc4\x00"),       /* no NUL */
        BODY("\x92\x01\xc4\x01x"),      /* no NUL */
        BODY("\x92\x01\xc4\x04x\0y\0"), /* a NUL within */
        BODY("\x81\x01\xc4\x01\0"),     /* a map */
        BODY("\x01"),                   /* no array */
    };
    for (size_t i = 0; i < COUNT(bodies); i++)
        assert_false(decodes(MESSAGE_flushed, bodies[i]));

    /* `keys` is a list of texts. */
    assert_true(decodes(MESSAGE_keys, BODY("\x91\x91\xc4\x01\0")));
    assert_false(decodes(MESSAGE_keys, BODY("\x91\x91\x01")));
    assert_false(decodes(MESSAGE_keys, BODY("\x91\x91\x91\xc4\x01\0")));
}

/* The zone's first chunk is all there is, and nothing was taken from it. */
static void assert_refused_unread(MessageType type, Str body) {
    msgpack_zone *zone = must(msgpack_zone_new(KIB));
    msgpack_zone_chunk_list before = zone->chunk_list;
    Message message;
    assert_false(message_decode(&message, type, body, zone, IGNORE_ERROR));
    assert_ptr_equal(zone->chunk_list.head, before.head);
    assert_ptr_equal(zone->chunk_list.ptr, before.ptr);
    msgpack_zone_free(zone);
}

TEST(a_declared_count_reserves_nothing) {
    assert_refused_unread(MESSAGE_keys, BODY("\xdd\x04\0\0\0"));
    assert_refused_unread(MESSAGE_keys, BODY("\xdf\x04\0\0\0"));
    assert_refused_unread(MESSAGE_keys, BODY("\x91\xdd\xff\xff\xff\xff"));
    assert_refused_unread(MESSAGE_keys, BODY("\x91\xdc\xff\xff\xc4\x01\0"));
    assert_refused_unread(MESSAGE_keys, BODY("\x91\x91\xc6\xff\xff\xff\xff\0"));
}

static void put_list(Buf *body, uint32_t count) {
    buf_putc(body, (char)0xdd);
    for (int shift = 24; shift >= 0; shift -= 8)
        buf_putc(body, (char)(count >> shift));
    while (count-- > 0)
        buf_put(body, BODY("\xc4\x01\0"));
}

TEST(the_items_of_all_lists_count_together) {
    SCOPED(Strings) half = {0};
    SCOPED(Buf) frame = {0};
    Error error;
    while (half.count < FRAME_MAX_ITEMS / 2)
        strings_add(&half, "");
    Message *message =
        MESSAGE_OF(process_ended, .changed = strings_list(&half), .set_aside = strings_list(&half));
    assert_true(message_encode(&frame, message, &error));
    assert_true(decodes(MESSAGE_process_ended, body_of(&frame)));

    /* The last list gains an item. */
    buf_resize(&frame, frame.len - 5 - 3 * half.count);
    put_list(&frame, half.count + 1);
    assert_refused_unread(MESSAGE_process_ended, body_of(&frame));
    strings_add(&half, "");
    assert_false(message_encode(&frame,
                                MESSAGE_OF(process_ended, .changed = strings_list(&half) + 1,
                                           .set_aside = strings_list(&half)),
                                &error));
}

TEST(a_body_may_fill_its_cap_and_no_more) {
    SCOPED(Buf) frame = {0};
    Error error;
    size_t cap = message_rule(MESSAGE_notice)->cap;
    AUTO_FREE char *too_long = xprintf("%*s", (int)cap - 4, "");
    assert_true(message_encode(&frame, MESSAGE_OF(notice, .text = too_long + 1), &error));
    assert_int_equal(body_of(&frame).len, cap);
    assert_false(message_encode(&frame, MESSAGE_OF(notice, .text = too_long), &error));
    assert_non_null(strstr(error.text, "a notice message is over its limit"));
    assert_int_equal(body_of(&frame).len, cap);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_comes_back_whole_and_only_whole),
        cmocka_unit_test(the_first_four_messages_keep_their_bytes),
        cmocka_unit_test(fields_must_have_their_number_and_type),
        cmocka_unit_test(a_declared_count_reserves_nothing),
        cmocka_unit_test(the_items_of_all_lists_count_together),
        cmocka_unit_test(a_body_may_fill_its_cap_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
