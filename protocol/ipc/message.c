#include "protocol/ipc/message.h"

#include <assert.h>
#include <endian.h>

/* One walk over a message's fields serves to count, write and read them. */
typedef struct Codec {
    msgpack_packer *packer;     /* writing */
    const msgpack_object *next; /* reading */
    msgpack_zone *zone;
    bool invalid;
    size_t fields, items;
    MessageFds fds;
} Codec;

const char *role_name(Role role) {
    static const char *const names[] = {"cli",      "supervisor", "broker",   "reviewer",
                                        "auditd",   "connector",  "launcher", "console",
                                        "resolver", "monitor",    "sandbox",  "git",
                                        "git-gate", "git-helper", "exporter"};
    return names[__builtin_ctz(role)];
}

const MessageRule *message_rule(unsigned type) {
    enum {
        CLI = ROLE_CLI,
        SUPERVISOR = ROLE_SUPERVISOR,
        BROKER = ROLE_BROKER,
        REVIEWER = ROLE_REVIEWER,
        AUDITD = ROLE_AUDITD,
        CONNECTOR = ROLE_CONNECTOR,
        LAUNCHER = ROLE_LAUNCHER,
        CONSOLE = ROLE_CONSOLE,
        INIT = ROLE_INIT,
        GIT = ROLE_GIT,
        GIT_GATE = ROLE_GIT_GATE,
        GIT_HELPER = ROLE_GIT_HELPER,
        RESOLVER = ROLE_RESOLVER,
        MONITOR = ROLE_MONITOR,
        EXPORTER = ROLE_EXPORTER,
    };
    static const MessageRule rules[] = {
#define MESSAGE(name, from, to, cap, fields) {#name, from, to, cap},
#include "protocol/ipc/table.def"
#undef MESSAGE
    };
    return type < COUNT(rules) ? &rules[type] : NULL;
}

/* The next field if the codec is reading and it has this type. */
static const msgpack_object *codec_take(Codec *codec, msgpack_object_type type) {
    codec->fields++;
    if (!codec->next)
        return NULL;
    const msgpack_object *field = codec->next++;
    codec->invalid |= field->type != type;
    return field->type == type ? field : NULL;
}

static void codec_u64(Codec *codec, uint64_t *value) {
    const msgpack_object *field = codec_take(codec, MSGPACK_OBJECT_POSITIVE_INTEGER);
    if (field)
        *value = field->via.u64;
    else if (codec->packer)
        msgpack_pack_uint64(codec->packer, *value);
}

static void codec_bool(Codec *codec, bool *value) {
    const msgpack_object *field = codec_take(codec, MSGPACK_OBJECT_BOOLEAN);
    if (field)
        *value = field->via.boolean;
    else if (codec->packer)
        (*value ? msgpack_pack_true : msgpack_pack_false)(codec->packer);
}

static void codec_bytes(Codec *codec, Str *value) {
    const msgpack_object *field = codec_take(codec, MSGPACK_OBJECT_BIN);
    if (field)
        *value = (Str){field->via.bin.ptr, field->via.bin.size};
    else if (codec->packer)
        msgpack_pack_bin_with_body(codec->packer, value->data, value->len);
}

/* A text travels with its NUL, so that the receiver can use it where it lies. */
static void codec_text(Codec *codec, const char **value) {
    const char *text = *value ? *value : "";
    Str bytes = {text, codec->packer ? strlen(text) + 1 : 0};
    codec_bytes(codec, &bytes);
    if (!codec->next)
        return;
    if (bytes.len > 0 && strnlen(bytes.data, bytes.len) == bytes.len - 1)
        *value = bytes.data;
    else
        codec->invalid = true;
}

static void codec_texts(Codec *codec, List *value) {
    const msgpack_object *field = codec_take(codec, MSGPACK_OBJECT_ARRAY);
    Codec items = {.packer = codec->packer};
    if (field) {
        size_t count = field->via.array.size, size = (count + 1) * sizeof(char *);
        const char **texts = memset(must(msgpack_zone_malloc(codec->zone, size)), 0, size);
        items.next = field->via.array.ptr;
        for (size_t i = 0; i < count; i++)
            codec_text(&items, &texts[i]);
        codec->invalid |= items.invalid;
        *value = texts;
    } else if (codec->packer) {
        codec->items += list_count(*value);
        msgpack_pack_array(codec->packer, list_count(*value));
        LIST_EACH (text, *value)
            codec_text(&items, &text);
    }
}

static void codec_fd(Codec *codec, int *value) {
    assert(codec->fds.count < FRAME_MAX_FDS);
    codec->fds.data[codec->fds.count++] = value;
}

static void codec_walk(Codec *codec, Message *message) {
    switch (message->type) {
#define U64(field) codec_u64(codec, &body->field);
#define BOOL(field) codec_bool(codec, &body->field);
#define TEXT(field) codec_text(codec, &body->field);
#define BYTES(field) codec_bytes(codec, &body->field);
#define TEXTS(field) codec_texts(codec, &body->field);
#define FD(field) codec_fd(codec, &body->field);
#define MESSAGE(name, from, to, cap, fields)                                                       \
    case MESSAGE_##name: {                                                                         \
        UNUSED Message_##name *body = &message->name;                                              \
        fields break;                                                                              \
    }
#include "protocol/ipc/table.def"
#undef MESSAGE
    case MESSAGE_TYPES:
        abort();
    }
}

static Codec message_count_fields(Message *message) {
    Codec counted = {0};
    codec_walk(&counted, message);
    return counted;
}

MessageFds message_fds(Message *message) {
    return message_count_fields(message).fds;
}

static int pack_into(void *buf, const char *bytes, size_t size) {
    buf_put(buf, (Str){bytes, size});
    return 0;
}

bool message_encode(Buf *out, const Message *message, Error *error) {
    const MessageRule *rule = message_rule(message->type);
    Message fields = *message;
    size_t start = out->len;
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, pack_into);
    Codec codec = {.packer = &packer};

    buf_put(out, (Str){(char[FRAME_HEADER_BYTES]){0}, FRAME_HEADER_BYTES});
    msgpack_pack_array(&packer, message_count_fields(&fields).fields);
    codec_walk(&codec, &fields);

    size_t length = out->len - start - FRAME_HEADER_BYTES;
    if (length > rule->cap || codec.items > FRAME_MAX_ITEMS) {
        buf_resize(out, start);
        return error_set_code(error, ERROR_TOO_LARGE,
                              "a %s message is over its limit of %zu bytes or %d items", rule->name,
                              rule->cap, FRAME_MAX_ITEMS);
    }
    memcpy(out->data + start, &(uint32_t){htobe32((uint32_t)length)}, 4);
    memcpy(out->data + start + 4, &(uint16_t){htobe16(message->type)}, 2);
    return true;
}

static bool take_number(Str *rest, size_t size, uint64_t *number) {
    if (rest->len < size)
        return false;
    for (*number = 0; size > 0; size--, rest->len--)
        *number = *number << 8 | (unsigned char)*rest->data++;
    return true;
}

/* msgpack-c reserves whatever an array declares. So first walk the few forms that we write, and
 * see that every declared element is really there, and that all together are few. */
static bool skip_value(Str *rest, unsigned arrays_left, size_t *elements_left) {
    uint64_t tag, size;
    if (!take_number(rest, 1, &tag))
        return false;
    if (tag <= 0x7f || tag == 0xc2 || tag == 0xc3)
        return true;
    if (tag >= 0xcc && tag <= 0xcf)
        return take_number(rest, (size_t)1 << (tag - 0xcc), &size);
    if (tag >= 0xc4 && tag <= 0xc6) {
        if (!take_number(rest, (size_t)1 << (tag - 0xc4), &size) || size > rest->len)
            return false;
        *rest = (Str){rest->data + size, rest->len - size};
        return true;
    }
    if (tag >= 0x90 && tag <= 0x9f)
        size = tag & 0x0f;
    else if ((tag != 0xdc && tag != 0xdd) || !take_number(rest, tag == 0xdc ? 2 : 4, &size))
        return false;
    if (arrays_left == 0 || size > *elements_left)
        return false;
    *elements_left -= size;
    while (size-- > 0)
        if (!skip_value(rest, arrays_left - 1, elements_left))
            return false;
    return true;
}

bool message_decode(Message *message, MessageType type, Str body, msgpack_zone *zone,
                    Error *error) {
    memset(message, 0, sizeof(*message));
    message->type = type;
    Codec counted = message_count_fields(message);
    for (size_t i = 0; i < counted.fds.count; i++)
        *counted.fds.data[i] = -1;

    Str rest = body;
    msgpack_object array;
    size_t elements = counted.fields + FRAME_MAX_ITEMS;
    if (skip_value(&rest, 2, &elements) && rest.len == 0 &&
        msgpack_unpack(body.data, body.len, NULL, zone, &array) == MSGPACK_UNPACK_SUCCESS &&
        array.type == MSGPACK_OBJECT_ARRAY && array.via.array.size == counted.fields) {
        Codec codec = {.next = array.via.array.ptr, .zone = zone};
        codec_walk(&codec, message);
        if (!codec.invalid)
            return true;
    }
    return error_set(error, "a malformed %s message", message_rule(type)->name);
}
