/*
 * Taking auditd's batches to one collector.
 *
 *   otlp.c     a POST for each batch
 *   syslog.c   framing, and knowing what has arrived without being told
 *   channel.c  one TCP or TLS connection of syslog's
 */
#pragma once

#include "protocol/ipc/link.h"

void otlp_open(Message_forward_open *message);
_Noreturn void syslog_run(Message_forward_open *message);

/* Takes the first line off a batch's messages. False if there is none. */
static inline UNUSED bool batch_next(Str *messages, Str *line) {
    const char *end = messages->len ? memchr(messages->data, '\n', messages->len) : NULL;
    if (!end)
        return false;
    *line = (Str){messages->data, (size_t)(end - messages->data)};
    *messages = (Str){end + 1, messages->len - line->len - 1};
    return true;
}
