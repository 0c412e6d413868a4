/*
 * One end of a socket between two of our processes. The roles of both ends are fixed when it is
 * made, and each arriving frame is held against the table before its body is read.
 */
#pragma once

#include "protocol/ipc/message.h"

#define LINK_MAX_QUEUED (192 * MIB)

typedef struct Link Link;

typedef struct LinkHandler {
    /* The message lasts until this returns. Keep a descriptor with steal_fd(); the rest are closed.
     * False means that the peer had no right to say this now, which is a fault. */
    bool (*message)(void *context, Message *message);
    /* Called once, from the loop. `fault` is NULL if the peer only went away. The link stays
     * allocated until link_free(). */
    void (*closed)(void *context, const char *fault);
    void *context;
    /* Optional. Asked after each read that leaves link_held() above 0, so it bounds both a message
     * that never ends and answers that are never read. False is the peer's fault. */
    bool (*may_hold_more)(void *context);
} LinkHandler;

/* Owns `fd`. With a handler it is served by the loop. Without one, use link_wait(). */
Link *link_new(int fd, Role self, Role peer, const LinkHandler *handler);
/* May be called from a handler. What is still queued is dropped. */
void link_free(Link *link);
DEFINE_AUTO(Link, link_free)

/*
 * Queues a message and writes what the socket takes. It owns the message's descriptors from here
 * on, and never calls a handler. Fails with ERROR_CLOSED if the link is NULL or closed, and with
 * ERROR_TOO_LARGE, which is logged and leaves the link usable, if the message is over its cap.
 * A peer that lets LINK_MAX_QUEUED bytes pile up is at fault.
 */
bool link_try_send(Link *link, const Message *message, Error *error);
/* The same, for a caller that treats both failures alike. */
bool link_send_message(Link *link, const Message *message);
#define link_send(link, ...) link_send_message(link, MESSAGE_OF(__VA_ARGS__))
/* As link_send_message(), for frames from message_encode() that carry no descriptors. */
bool link_send_frames(Link *link, Str frames);

/* Stops and resumes reading, so that a full queue holds the sender back. */
void link_pause(Link *link, bool paused);

/* Blocks until all is written. A negative timeout is none. */
bool link_drain(Link *link, int timeout_ms, Error *error);
/* Drains, then blocks for the next message, which lasts until the next call. Fails with
 * ERROR_TIMED_OUT, ERROR_INTERRUPTED, ERROR_CLOSED or ERROR_PROTOCOL. */
Message *link_wait(Link *link, int timeout_ms, Error *error);
/* Bytes of messages that are not yet received or sent in full. */
size_t link_held(const Link *link);
int link_fd(const Link *link);

/* A connected pair for two links, closed on exec. */
bool link_pair(int fds[2], Error *error);
