/*
 * Syslog has no acknowledgement, and a write that succeeds proves nothing. So messages count as
 * delivered only after two things that TCP does tell:
 *
 * 1. Their connection ended in good order, by our close. So the collector has read them all.
 * 2. The next connection, opened before that, ended the same way at least `settle_ms` later. So
 *    that very collector lived long enough to write them out: a restart would have broken it.
 *
 * The next connection carries the next messages meanwhile. With nothing left to prove, none is
 * open.
 */
#include "broker/connector/core/connector.h"
#include "broker/connector/forward/channel.h"
#include "broker/connector/forward/forward.h"
#include "protocol/base/clock.h"

#include <errno.h>
#include <signal.h>

/* Messages, up to a place in the log. */
typedef struct Stretch {
    bool any;
    uint64_t seq, checkpoint;
} Stretch;

typedef struct Syslog {
    Link *auditd;
    const SyslogRoute *route; /* NULL if the settings are at fault, as `no_route` says */
    Error no_route;
    bool newlines;
    uint64_t settle_ms, failures;
    SyslogChannel *channel;
    Stretch written; /* to `channel` */
    Stretch read;    /* by the collector, from the channel before */
    uint64_t settled_at;
} Syslog;

static bool turn_over(Syslog *syslog, Error *error) {
    bool settled = clock_ms() >= syslog->settled_at;
    AUTO(SyslogChannel) *ending = steal(&syslog->channel);
    if ((syslog->written.any && !(syslog->channel = channel_open(syslog->route, error))) ||
        !channel_finish(ending, error))
        return false;
    if (syslog->read.any && settled)
        link_send(syslog->auditd, forward_delivered, syslog->read.seq, syslog->read.checkpoint);
    syslog->read = syslog->written;
    syslog->written.any = false;
    syslog->settled_at = clock_ms() + syslog->settle_ms;
    return true;
}

static bool write_batch(Syslog *syslog, const Message_forward_batch *batch, Error *error) {
    SCOPED(Buf) frames = {0};
    if (!syslog->route)
        return error_set(error, "%s", syslog->no_route.text);
    for (Str lines = batch->messages, line; !syslog->newlines && batch_next(&lines, &line);) {
        buf_printf(&frames, "%zu ", line.len);
        buf_put(&frames, line);
    }
    if ((!syslog->channel && !(syslog->channel = channel_open(syslog->route, error))) ||
        !channel_write(syslog->channel, syslog->newlines ? batch->messages : buf_str(&frames),
                       error))
        return false;
    syslog->written = (Stretch){true, batch->seq, batch->checkpoint};
    link_send(syslog->auditd, forward_more);
    /* The sooner these are read, the sooner they settle. Their proof covers all before them. */
    return (syslog->read.any && !batch->last) || turn_over(syslog, error);
}

static bool take_step(Syslog *syslog, Error *error) {
    uint64_t now = clock_ms();
    if (syslog->channel && now >= syslog->settled_at)
        return turn_over(syslog, error);
    const Message *message =
        link_wait(syslog->auditd, syslog->channel ? (int)(syslog->settled_at - now) : -1, error);
    if (!message && error->code != ERROR_TIMED_OUT && error->code != ERROR_INTERRUPTED)
        connector_on_closed(NULL, error->code == ERROR_CLOSED ? NULL : error->text);
    return !message || message->type != MESSAGE_forward_batch ||
           message->forward_batch.failures != syslog->failures ||
           write_batch(syslog, &message->forward_batch, error);
}

void syslog_run(Message_forward_open *message) {
    Syslog syslog = {
        .auditd = link_new(steal_fd(&message->link), ROLE_CONNECTOR, ROLE_AUDITD, NULL),
        .newlines = list_value(message->settings, "framing"),
        .settle_ms = message->settle_ms,
    };
    signal(SIGPIPE, SIG_IGN);
    /* For its confinement. */
    connector_client_new(message->env,
                         &(HttpPeer){.ca_files = list_value(message->settings, "caFiles")});
    syslog.route = route_new(message->settings, message->env, message->timeout_ms,
                             link_fd(syslog.auditd), &syslog.no_route);
    for (;;) {
        Error error;
        if (take_step(&syslog, &error))
            continue;
        channel_free(steal(&syslog.channel));
        syslog.written.any = syslog.read.any = false;
        syslog.failures++;
        link_send(syslog.auditd, forward_failed, error.text);
    }
}
