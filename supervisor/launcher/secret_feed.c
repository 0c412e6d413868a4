/*
 * The launcher's copy of the reviewer's index of secret files. Without a reviewer that answers,
 * there is no copy: each plan then walks the tree itself, and what runs is planned anew each
 * second.
 */
#include "supervisor/launcher/launcher.h"

/* A reviewer that is still walking says so more often than this. */
#define SILENCE_MS 2000
#define WALK_AGAIN_MS 1000

static struct {
    Link *link;
    struct event *readable;
    bool asked; /* and not yet answered */
    char *top;
    Strings paths;
    Timer *cover;
} feed;

static void cover_all(void *context UNUSED) {
    TAILQ_EACH_SAFE (live, &launcher.sandboxes, entry)
        live_sandbox_mask_at_once(live);
    TAILQ_EACH_SAFE (live, &launcher.sandboxes, entry)
        live_sandbox_mask_secrets(live);
}

static void cover_in(uint64_t ms) {
    feed.cover = feed.cover ?: timer_new(cover_all, NULL);
    if (!ms || !timer_running(feed.cover))
        timer_start(feed.cover, ms);
}

static void detach(void) {
    if (feed.readable)
        event_free(steal(&feed.readable));
    link_free(steal(&feed.link));
    free(steal(&feed.top));
    feed.asked = false;
}

/* False if no message came. */
static bool take_message(int timeout_ms) {
    Error error;
    const Message *message = feed.link ? link_wait(feed.link, timeout_ms, &error) : NULL;
    if (!message) {
        if (feed.link && error.code != ERROR_TIMED_OUT && error.code != ERROR_INTERRUPTED) {
            detach();
            cover_in(WALK_AGAIN_MS);
        }
        return false;
    }
    if (message->type == MESSAGE_secrets_found) {
        free(feed.top);
        feed.top = xstrdup(message->secrets_found.top);
        strings_clear(&feed.paths);
        strings_add_all(&feed.paths, message->secrets_found.paths);
        if (*feed.top && !TAILQ_EMPTY(&launcher.sandboxes)) /* one asked, and all need it */
            cover_in(0);
    }
    if (message->type == MESSAGE_secrets_found || message->type == MESSAGE_secrets_same)
        feed.asked = false;
    return true;
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    while (take_message(0))
        cover_in(0);
}

void secret_feed_attach(int link) {
    detach();
    feed.link = link_new(link, ROLE_LAUNCHER, ROLE_REVIEWER, NULL);
    feed.readable = must(event_new(loop(), link, EV_READ | EV_PERSIST, on_readable, NULL));
    event_add(feed.readable, NULL);
    if (!TAILQ_EMPTY(&launcher.sandboxes))
        cover_in(0);
}

/* An answer to an earlier question may be older than a change. */
static bool ask(void) {
    while (feed.asked && take_message(0))
        ;
    if (feed.asked || !link_send(feed.link, secrets_ask))
        return false;
    for (feed.asked = true; feed.asked && take_message(SILENCE_MS);)
        ;
    if (feed.link && link_held(feed.link))
        event_active(feed.readable, EV_READ, 0);
    return !feed.asked && feed.top && *feed.top;
}

void secret_feed_describe(LaunchSpec *launch) {
    if (!launch->sandbox || !*launch->workspace)
        return;
    const bool indexed = ask();
    launch->indexed = indexed ? feed.top : "";
    launch->secrets = indexed ? strings_list(&feed.paths) : NULL;
    if (!indexed)
        cover_in(WALK_AGAIN_MS);
}
