#include "protocol/ipc/link.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define KEPT_BUFFER_BYTES MIB

/* Descriptors that go out with the byte at `offset` of the output. */
typedef struct Parcel {
    size_t offset, count;
    int fds[FRAME_MAX_FDS];
} Parcel;

typedef union Control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FRAME_MAX_FDS * sizeof(int))];
} Control;

struct Link {
    int fd;
    Role self, peer;
    LinkHandler handler;
    struct event *readable, *writable;

    Buf in;
    size_t in_used;
    VEC(int) in_fds;
    msgpack_zone zone;
    Message message;
    bool holds_message;

    Buf out;
    size_t out_sent;
    VEC(Parcel) parcels;

    bool paused, dispatching, freed;
    bool cannot_write; /* what the peer sent before it left is still read */
    bool ended, faulty;
    Error fault;
};

static void link_end(Link *link, const char *fault) {
    if (fault && !link->faulty)
        error_set(&link->fault, "the %s %s", role_name(link->peer), fault);
    link->faulty |= fault != NULL;
    link->ended = true;
}

static void close_fds(Message *message) {
    MessageFds fds = message_fds(message);
    for (size_t i = 0; i < fds.count; i++)
        close_fd(fds.data[i]);
}

static void parcel_close(Parcel *parcel) {
    for (size_t i = 0; i < parcel->count; i++)
        close_fd(&parcel->fds[i]);
}

static void release_message(Link *link) {
    if (!link->holds_message)
        return;
    link->holds_message = false;
    close_fds(&link->message);
    msgpack_zone_clear(&link->zone);
}

static void buffer_compact(Buf *buf, size_t *used) {
    buf_consume(buf, *used);
    *used = 0;
    if (buf->len == 0 && buf->cap > KEPT_BUFFER_BYTES)
        buf_clear(buf);
}

static ssize_t write_some(Link *link) {
    Parcel *parcel = link->parcels.count ? link->parcels.data : NULL;
    bool attach = parcel && parcel->offset == link->out_sent;
    size_t end = parcel && link->parcels.count > attach ? parcel[attach].offset : link->out.len;
    Control control = {0};
    struct iovec bytes = {link->out.data + link->out_sent, end - link->out_sent};
    struct msghdr header = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (attach) {
        size_t size = parcel->count * sizeof(int);
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(size);
        control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), parcel->fds, size);
    }
    ssize_t wrote = TEMP_FAILURE_RETRY(sendmsg(link->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (wrote > 0 && attach) {
        parcel_close(parcel);
        vec_remove(&link->parcels, 0);
    }
    return wrote;
}

static void link_write(Link *link) {
    while (link->out_sent < link->out.len && !link->cannot_write) {
        ssize_t wrote = write_some(link);
        if (wrote >= 0) {
            link->out_sent += (size_t)wrote;
        } else if (errno == EAGAIN) {
            if (link->writable)
                event_add(link->writable, NULL);
            break;
        } else {
            link->cannot_write = true;
            shutdown(link->fd, SHUT_RDWR);
        }
    }
    if (link->out_sent * 2 >= link->out.len) {
        VEC_EACH (parcel, &link->parcels)
            parcel->offset -= link->out_sent;
        buffer_compact(&link->out, &link->out_sent);
    }
}

static void link_read(Link *link) {
    buffer_compact(&link->in, &link->in_used);
    Control control;
    char *free_space = buf_reserve(&link->in, READ_BYTES);
    struct iovec bytes = {free_space, link->in.cap - link->in.len - 1};
    struct msghdr header = {.msg_iov = &bytes,
                            .msg_iovlen = 1,
                            .msg_control = control.bytes,
                            .msg_controllen = sizeof(control.bytes)};
    ssize_t got = recvmsg(link->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            link_end(link, NULL);
        return;
    }
    buf_resize(&link->in, link->in.len + (size_t)got);
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = CMSG_LEN(0); at < part->cmsg_len; at += sizeof(int))
            memcpy(vec_push(&link->in_fds, -1), (char *)part + at, sizeof(int));
    }
    if ((header.msg_flags & MSG_CTRUNC) || link->in_fds.count > 2 * FRAME_MAX_FDS)
        link_end(link, "sent more descriptors than could be taken");
}

static bool refuse(Link *link, const char *what, const MessageRule *rule) {
    AUTO_FREE char *fault = xprintf("sent a %s message %s", rule->name, what);
    link_end(link, fault);
    return false;
}

/* Decodes the next frame into link->message, if it is all there. */
static bool link_next(Link *link) {
    release_message(link);
    size_t have = link->in.len - link->in_used;
    if (have == 0 && link->in_fds.count > 0)
        link_end(link, "sent descriptors that belong to no message");
    if (link->faulty || have < FRAME_HEADER_BYTES)
        return false;

    const char *frame = link->in.data + link->in_used;
    uint32_t length;
    uint16_t type;
    memcpy(&length, frame, 4);
    memcpy(&type, frame + 4, 2);
    length = be32toh(length);
    const MessageRule *rule = message_rule(be16toh(type));
    if (!rule) {
        link_end(link, "sent a message of unknown type");
        return false;
    }
    if (!(rule->from & link->peer) || !(rule->to & link->self))
        return refuse(link, "that its role may not send", rule);
    if (length > rule->cap)
        return refuse(link, "over its size limit", rule);
    if (have - FRAME_HEADER_BYTES < length)
        return false;

    Str body = {frame + FRAME_HEADER_BYTES, length};
    if (!message_decode(&link->message, be16toh(type), body, &link->zone, IGNORE_ERROR))
        return refuse(link, "that is malformed", rule);
    MessageFds fds = message_fds(&link->message);
    if (link->in_fds.count < fds.count)
        return refuse(link, "without its descriptors", rule);
    for (size_t i = 0; i < fds.count; i++) {
        *fds.data[i] = link->in_fds.data[0];
        vec_remove(&link->in_fds, 0);
    }
    link->in_used += FRAME_HEADER_BYTES + length;
    return link->holds_message = true;
}

static void link_dispatch(Link *link) {
    link->dispatching = true;
    while (!link->freed && !link->paused && link_next(link))
        if (!link->handler.message(link->handler.context, &link->message))
            refuse(link, "out of turn", message_rule(link->message.type));
    release_message(link);
    link->dispatching = false;
}

static void on_readable(evutil_socket_t fd UNUSED, short what, void *argument) {
    Link *link = argument;
    if ((what & EV_READ) && !link->ended)
        link_read(link);
    link_dispatch(link);
    if (!link->freed && link_held(link) > 0 && link->handler.may_hold_more &&
        !link->handler.may_hold_more(link->handler.context))
        link_end(link, "has too many unfinished messages");
    if (link->freed) {
        link_free(link);
    } else if (link->faulty || (link->ended && !link->paused)) {
        event_free(steal(&link->readable));
        event_free(steal(&link->writable));
        shutdown(link->fd, SHUT_RDWR);
        Error fault = link->fault; /* the handler may free the link before it reads this */
        link->handler.closed(link->handler.context, link->faulty ? fault.text : NULL);
    } else if (link->in_used == link->in.len) {
        buffer_compact(&link->in, &link->in_used);
    }
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *link) {
    link_write(link);
}

Link *link_new(int fd, Role self, Role peer, const LinkHandler *handler) {
    Link *link = NEW(Link);
    link->fd = fd;
    link->self = self;
    link->peer = peer;
    must(msgpack_zone_init(&link->zone, 2 * KIB) ? link : NULL);
    if (handler) {
        link->handler = *handler;
        link->readable = must(event_new(loop(), fd, EV_READ | EV_PERSIST, on_readable, link));
        link->writable = must(event_new(loop(), fd, EV_WRITE, on_writable, link));
        event_add(link->readable, NULL);
    }
    return link;
}

void link_free(Link *link) {
    if (!link)
        return;
    link->freed = true;
    if (link->dispatching)
        return;
    if (link->readable) {
        event_free(link->readable);
        event_free(link->writable);
    }
    release_message(link);
    VEC_EACH (fd, &link->in_fds)
        close_fd(fd);
    VEC_EACH (parcel, &link->parcels)
        parcel_close(parcel);
    vec_clear(&link->in_fds);
    vec_clear(&link->parcels);
    buf_clear(&link->in);
    buf_clear(&link->out);
    msgpack_zone_destroy(&link->zone);
    close_fd(&link->fd);
    free(link);
}

static bool link_can_queue(Link *link) {
    if (!link || link->ended || link->cannot_write)
        return false;
    if (link->out.len - link->out_sent <= LINK_MAX_QUEUED)
        return true;
    link_end(link, "stopped reading");
    if (link->readable)
        event_active(link->readable, EV_TIMEOUT, 0);
    return false;
}

bool link_try_send(Link *link, const Message *message, Error *error) {
    Message sent = *message;
    MessageFds fds = message_fds(&sent);
    Parcel parcel = {.count = fds.count};
    for (size_t i = 0; i < fds.count; i++)
        parcel.fds[i] = *fds.data[i];
    if (!link_can_queue(link)) {
        parcel_close(&parcel);
        return error_set_code(error, ERROR_CLOSED, "the link is closed");
    }

    const MessageRule *rule = message_rule(message->type);
    assert((rule->from & link->self) && (rule->to & link->peer));
    parcel.offset = link->out.len;
    if (!message_encode(&link->out, message, error)) {
        log_line("%s", error->text);
        parcel_close(&parcel);
        return false;
    }
    if (parcel.count > 0)
        vec_push(&link->parcels, parcel);
    link_write(link);
    return true;
}

bool link_send_message(Link *link, const Message *message) {
    Error unwanted; /* IGNORE_ERROR would zero a kilobyte for each message */
    return link_try_send(link, message, &unwanted);
}

bool link_send_frames(Link *link, Str frames) {
    if (!link_can_queue(link))
        return false;
    buf_put(&link->out, frames);
    link_write(link);
    return true;
}

void link_pause(Link *link, bool paused) {
    if (!link->readable || link->paused == paused)
        return;
    link->paused = paused;
    if (paused) {
        event_del(link->readable);
    } else {
        event_add(link->readable, NULL);
        event_active(link->readable, EV_TIMEOUT, 0); /* for frames that were already read */
    }
}

static bool link_poll(Link *link, short events, int timeout_ms, uint64_t since, Error *error) {
    uint64_t spent = clock_ms() - since;
    int left = timeout_ms < 0 ? -1 : timeout_ms - (int)MIN(spent, (uint64_t)timeout_ms);
    int ready = poll(&(struct pollfd){link->fd, events, 0}, 1, left);
    if (ready == 0)
        errno = ETIMEDOUT;
    if (ready > 0)
        return true;
    error_errno(error, "no answer from the %s", role_name(link->peer));
    error->code = ready == 0 ? ERROR_TIMED_OUT : errno == EINTR ? ERROR_INTERRUPTED : ERROR_OTHER;
    return false;
}

static bool peer_gone(Link *link, Error *error) {
    if (link->faulty)
        *error = link->fault;
    else
        error_set(error, "the %s has gone", role_name(link->peer));
    error->code = link->faulty ? ERROR_PROTOCOL : ERROR_CLOSED;
    return false;
}

bool link_drain(Link *link, int timeout_ms, Error *error) {
    for (uint64_t since = clock_ms(); link->out_sent < link->out.len; link_write(link)) {
        if (link->cannot_write)
            return peer_gone(link, error);
        if (!link_poll(link, POLLOUT, timeout_ms, since, error))
            return false;
    }
    return true;
}

Message *link_wait(Link *link, int timeout_ms, Error *error) {
    uint64_t since = clock_ms();
    /* A peer that refuses and hangs up has left its reason to be read. */
    if (!link_drain(link, timeout_ms, error) && !link->cannot_write)
        return NULL;
    while (!link_next(link)) {
        if (link->ended) {
            peer_gone(link, error);
            return NULL;
        }
        if (!link_poll(link, POLLIN, timeout_ms, since, error))
            return NULL;
        link_read(link);
    }
    return &link->message;
}

size_t link_held(const Link *link) {
    return link->in.len - link->in_used + link->out.len - link->out_sent;
}

int link_fd(const Link *link) {
    return link->fd;
}

bool link_pair(int fds[2], Error *error) {
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) == 0 ||
           error_errno(error, "cannot make a socket pair");
}
