/*
 * Messages between Postern's processes. table.def lists them all; this file turns each row into a
 * type MESSAGE_name and a struct Message_name.
 *
 * A frame is the body's length (4 bytes, big-endian), the type (2 bytes), and the body: a msgpack
 * array of the fields in order. Descriptors travel beside the frame's first byte.
 */
#pragma once

#include "protocol/base/text.h"

#include <msgpack.h>

#define FRAME_HEADER_BYTES 6
#define FRAME_MAX_FDS 4
#define FRAME_MAX_ITEMS 262144 /* in all its lists together */

typedef enum Role {
    ROLE_CLI = 1 << 0, /* a person's command */
    ROLE_SUPERVISOR = 1 << 1,
    ROLE_BROKER = 1 << 2,
    ROLE_REVIEWER = 1 << 3,
    ROLE_AUDITD = 1 << 4,
    ROLE_CONNECTOR = 1 << 5,
    ROLE_LAUNCHER = 1 << 6,
    ROLE_CONSOLE = 1 << 7,
    ROLE_RESOLVER = 1 << 8,
    ROLE_MONITOR = 1 << 9,
    ROLE_INIT = 1 << 10, /* a sandbox's first process, which has no executable of its own */
    ROLE_GIT = 1 << 11,
    ROLE_GIT_GATE = 1 << 12,   /* a fork of that */
    ROLE_GIT_HELPER = 1 << 13, /* in a sandbox */
    ROLE_EXPORTER = 1 << 14,
} Role;
#define ROLE_LAST ROLE_MONITOR

/* As the executables are named, without "postern-". */
const char *role_name(Role role);

/* The values of the table's enumerated fields. A receiver treats any other as a refusal. */
typedef enum Effect {
    EFFECT_DENY,
    EFFECT_ASK,
    EFFECT_ALLOW,
} Effect;

typedef enum Purpose {
    PURPOSE_RUN,
    PURPOSE_EXPLAIN, /* no model, no ticket, no record */
    PURPOSE_REVIEW,  /* the model in any mode, and no ticket */
} Purpose;

typedef enum LaunchKind {
    LAUNCH_SERVER,
    LAUNCH_REMOTE,
    LAUNCH_COMMANDS,
    LAUNCH_AGENT,
    LAUNCH_REVIEW,
} LaunchKind;

typedef enum ApprovalState {
    APPROVAL_NONE,    /* the answer to a probe: nobody has decided */
    APPROVAL_PENDING, /* queued, and nobody is watching: final for this call */
    APPROVAL_WAITING, /* someone is watching: more updates follow */
    APPROVAL_DENIED,
    APPROVAL_APPROVED,
} ApprovalState;

typedef enum MessageType {
#define MESSAGE(name, from, to, cap, fields) MESSAGE_##name,
#include "protocol/ipc/table.def"
#undef MESSAGE
    MESSAGE_TYPES
} MessageType;

/* A TEXT has no NUL, and is never NULL on arrival. Nor are TEXTS. An FD is always present. */
#define U64(field) uint64_t field;
#define BOOL(field) bool field;
#define TEXT(field) const char *field;
#define BYTES(field) Str field;
#define TEXTS(field) List field;
#define FD(field) int field;
#define MESSAGE(name, from, to, cap, fields)                                                       \
    typedef struct Message_##name {                                                                \
        fields                                                                                     \
    } Message_##name;
#include "protocol/ipc/table.def"
#undef MESSAGE
#undef U64
#undef BOOL
#undef TEXT
#undef BYTES
#undef TEXTS
#undef FD

typedef struct Message {
    MessageType type;
    union {
#define MESSAGE(name, from, to, cap, fields) Message_##name name;
#include "protocol/ipc/table.def"
#undef MESSAGE
    };
} Message;

#define MESSAGE_OF(name, ...) (&(Message){.type = MESSAGE_##name, .name = {__VA_ARGS__}})

typedef struct MessageRule {
    const char *name;
    unsigned from, to; /* sets of Role */
    size_t cap;        /* of the body, in bytes */
} MessageRule;

/* NULL for a number that is no type. */
const MessageRule *message_rule(unsigned type);

/* The addresses of a message's FD fields. */
typedef struct MessageFds {
    int *data[FRAME_MAX_FDS];
    size_t count;
} MessageFds;
MessageFds message_fds(Message *message);

/* Appends a whole frame. Fails, adding nothing, if the body is over its cap or has too many items.
 */
bool message_encode(Buf *out, const Message *message, Error *error);
/* The message points into `body` and `zone`. Its FD fields are -1. */
bool message_decode(Message *message, MessageType type, Str body, msgpack_zone *zone, Error *error);
