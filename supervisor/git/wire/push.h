/*
 * The start of a push: all that tells the remote what to do. Only a pack follows it.
 *
 * The gate reads it off the wire, and passes it to the courier as lists of texts. The courier
 * checks those, shows them, and writes the start anew from them. So none of the sandbox's framing
 * reaches the remote, and what was shown is what is sent.
 */
#pragma once

#include "protocol/base/text.h"

#define PUSH_MAX_UPDATES 2048
#define PUSH_MAX_OTHER_LINES 4096
#define PUSH_MAX_LINE_BYTES 1024
#define OBJECT_ID_MAX_DIGITS 64

typedef struct Push {
    Strings updates;      /* each "OLD NEW REF" */
    Strings shallow;      /* the commits at which the pusher's history is cut off */
    Strings capabilities; /* only those that change nothing about what is updated */
    Strings options;      /* from --push-option */
} Push;

void push_clear(Push *push);
DEFINE_SCOPED(Push, push_clear)
/* Reads up to the pack. A push with nothing to do has no updates. */
bool push_read(Push *push, int fd, Error *error);
/* Whether push_read() could have given this. */
bool push_is_valid(const Push *push);
void push_put(Buf *out, const Push *push);

typedef struct RefUpdate {
    char old_id[OBJECT_ID_MAX_DIGITS + 1], new_id[OBJECT_ID_MAX_DIGITS + 1];
    const char *ref; /* points into the text */
    bool creates, deletes;
} RefUpdate;

bool ref_update_parse(RefUpdate *update, const char *text);
/* How many digits the SHA-1 or SHA-256 at the start of `text` has, or 0. */
size_t object_id_digits(const char *text);
