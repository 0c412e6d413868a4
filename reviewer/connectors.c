#include "reviewer/connectors.h"

#include "protocol/base/map.h"

typedef struct ConnectorLink {
    Connectors *all;
    char *name;
    Link *link;
    TAILQ_HEAD(, Post) posts;
} ConnectorLink;

struct Post {
    TAILQ_ENTRY(Post) entry;
    ConnectorLink *connector;
    uint64_t id;
    PostDone *done;
    void *context;
};

struct Connectors {
    Link *supervisor;
    Map by_name;
    uint64_t last_id;
};

Connectors *connectors_new(Link *supervisor) {
    Connectors *connectors = NEW(Connectors);
    connectors->supervisor = supervisor;
    return connectors;
}

static void post_finish(Post *post, const Message_http_answer *answer) {
    AUTO_FREE Post *finished = post;
    TAILQ_REMOVE(&post->connector->posts, post, entry);
    finished->done(finished->context, answer);
}

static bool on_message(void *context, Message *message) {
    ConnectorLink *connector = context;
    Post *post;
    if (message->type != MESSAGE_http_answer)
        return false;
    TAILQ_FOREACH (post, &connector->posts, entry)
        if (post->id == message->http_answer.id)
            break;
    if (post)
        post_finish(post, &message->http_answer);
    /* An answer may cross its cancellation, but cannot come before its request. */
    return message->http_answer.id <= connector->all->last_id;
}

static void on_closed(void *context, const char *fault) {
    ConnectorLink *connector = context;
    if (fault)
        link_send(connector->all->supervisor, peer_fault, .role = ROLE_CONNECTOR, .fault = fault);
    map_remove(&connector->all->by_name, str(connector->name));
    while (!TAILQ_EMPTY(&connector->posts))
        post_finish(TAILQ_FIRST(&connector->posts),
                    &(Message_http_answer){.problem = "the connector stopped"});
    link_free(connector->link);
    free(connector->name);
    free(connector);
}

void connectors_attach(Connectors *connectors, const char *name, int fd) {
    ConnectorLink *earlier = map_get(&connectors->by_name, str(name));
    if (earlier)
        on_closed(earlier, NULL);
    ConnectorLink *connector = NEW(ConnectorLink);
    connector->all = connectors;
    connector->name = xstrdup(name);
    connector->link = link_new(fd, ROLE_REVIEWER, ROLE_CONNECTOR,
                               &(LinkHandler){on_message, on_closed, connector});
    TAILQ_INIT(&connector->posts);
    map_put(&connectors->by_name, str(name), connector);
}

Post *connectors_post(Connectors *connectors, const char *name, Str body, uint64_t timeout_ms,
                      PostDone *done, void *context, Error *error) {
    ConnectorLink *connector = map_get(&connectors->by_name, str(name));
    uint64_t id = ++connectors->last_id;
    if (!link_try_send(connector ? connector->link : NULL,
                       MESSAGE_OF(http_post, id, timeout_ms, body), error))
        return NULL;
    Post *post = NEW(Post);
    *post = (Post){.connector = connector, .id = id, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&connector->posts, post, entry);
    return post;
}

void post_cancel(Post **post) {
    AUTO_FREE Post *cancelled = steal(post);
    if (!cancelled)
        return;
    link_send(cancelled->connector->link, http_cancel, cancelled->id);
    TAILQ_REMOVE(&cancelled->connector->posts, cancelled, entry);
}
