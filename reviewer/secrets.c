#include "reviewer/secrets.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/ipc/link.h"
#include "protocol/secrets/index.h"
#include "protocol/secrets/watch.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A walk gives way to the reviewer's other work this often. */
#define SLICE_MS 5
/* In a burst of changes, events are read in batches, and not each as it comes. */
#define PAUSE_MS 2
#define BLIND_LOOK_MS 1000
#define SIGN_OF_LIFE_MS 500

typedef struct Subscriber {
    TAILQ_ENTRY(Subscriber) entry;
    Secrets *secrets;
    Link *link;
    bool waits;
    uint64_t told_ms;
    uint64_t version; /* of the list that it has, or 0 once it knows that to be outdated */
} Subscriber;

struct Secrets {
    const SecretsScope *scope;
    SecretIndexSpec spec;
    SecretIndex *index;
    struct event *readable;
    Timer *more, *blind_look;
    TAILQ_HEAD(, Subscriber) subscribers;
};

void secrets_scope_find(SecretsScope *scope, const char *workspace, uid_t uid) {
    AUTO_FREE char *top = xstrdup(workspace);
    *scope = (SecretsScope){.max_watches = watches_fair_share()};
    for (; *top; *strrchr(top, '/') = '\0') {
        AUTO_FREE char *dot_git = path_join(top, ".git");
        struct stat status;
        if (lstat(dot_git, &status) < 0)
            continue;
        if (status.st_uid == uid && !streq(top, workspace))
            scope->repository = steal(&top);
        return;
    }
}

static void answer(Subscriber *subscriber) {
    const Secrets *secrets = subscriber->secrets;
    const uint64_t version = secret_index_version(secrets->index);
    SCOPED(Strings) paths = {0};
    subscriber->waits = false;
    if (version == subscriber->version) {
        link_send(subscriber->link, secrets_same);
        return;
    }
    secret_index_list(secrets->index, &paths);
    subscriber->version = version;
    if (!link_send(subscriber->link, secrets_found, .top = secrets->spec.top,
                   .paths = strings_list(&paths))) {
        subscriber->version = 0;
        link_send(subscriber->link, secrets_found, .top = "");
    }
}

static void tell_of_change(Subscriber *subscriber) {
    if (subscriber->version && !subscriber->waits)
        link_send(subscriber->link, secrets_changed);
    subscriber->version = 0;
}

static void inform(Subscriber *subscriber, bool complete) {
    if (subscriber->waits && complete) {
        answer(subscriber);
    } else if (subscriber->waits && clock_ms() - subscriber->told_ms >= SIGN_OF_LIFE_MS) {
        subscriber->told_ms = clock_ms();
        link_send(subscriber->link, secrets_pending);
    } else if (subscriber->version != secret_index_version(subscriber->secrets->index)) {
        tell_of_change(subscriber);
    }
}

static void work(void *context) {
    Secrets *secrets = context;
    const bool complete = secret_index_work(secrets->index, SLICE_MS);
    Subscriber *subscriber;
    TAILQ_FOREACH (subscriber, &secrets->subscribers, entry)
        inform(subscriber, complete);
    if (!complete)
        timer_yield(secrets->more);
    else if (secrets->readable && !timer_running(secrets->more))
        event_add(secrets->readable, NULL);
    if (complete && secret_index_has_blind_spots(secrets->index) &&
        !TAILQ_EMPTY(&secrets->subscribers) && !timer_running(secrets->blind_look))
        timer_start(secrets->blind_look, BLIND_LOOK_MS);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
    Secrets *secrets = context;
    timer_start(secrets->more, PAUSE_MS);
    work(secrets);
}

static void look_at_everything(void *context) {
    Secrets *secrets = context;
    secret_index_doubt(secrets->index);
    work(secrets);
}

static bool on_launcher_message(void *context, Message *message UNUSED) {
    Subscriber *subscriber = context;
    subscriber->waits = true;
    subscriber->told_ms = clock_ms();
    look_at_everything(subscriber->secrets);
    return true;
}

static void on_launcher_closed(void *context, const char *fault) {
    Subscriber *subscriber = context;
    if (fault)
        log_line("%s", fault);
    TAILQ_REMOVE(&subscriber->secrets->subscribers, subscriber, entry);
    link_free(subscriber->link);
    free(subscriber);
}

Secrets *secrets_new(const SecretsScope *scope) {
    Secrets *secrets = NEW(Secrets);
    secrets->scope = scope;
    secrets->spec.top_folder = -1;
    secrets->more = timer_new(work, secrets);
    secrets->blind_look = timer_new(look_at_everything, secrets);
    TAILQ_INIT(&secrets->subscribers);
    return secrets;
}

void secrets_configure(Secrets *secrets, const Protections *protections,
                       const WorkspaceContext *ctx) {
    const char *repository = secrets->scope->repository;
    Subscriber *subscriber;
    if (repository && path_within(ctx->home, repository)) /* no sandbox shows that one */
        repository = NULL;
    if (secrets->readable)
        event_free(steal(&secrets->readable));
    secret_index_free(secrets->index);
    close_fd(&secrets->spec.top_folder);
    int top_folder = repository ? open(repository, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (top_folder < 0) { /* a launcher that shows the repository then searches it itself */
        repository = NULL;
        top_folder = open(".", O_PATH | O_CLOEXEC);
    }
    secrets->spec = (SecretIndexSpec){.protections = protections,
                                      .workspace = ctx->workspace,
                                      .top = repository ?: ctx->workspace,
                                      .top_folder = top_folder,
                                      .max_watches = secrets->scope->max_watches};
    if (secrets->spec.top_folder < 0)
        log_fatal("cannot open %s", secrets->spec.top);
    secrets->index = secret_index_new(&secrets->spec);
    if (secret_index_fd(secrets->index) >= 0)
        secrets->readable =
            must(event_new(loop(), secret_index_fd(secrets->index), EV_READ, on_readable, secrets));
    TAILQ_FOREACH (subscriber, &secrets->subscribers, entry)
        tell_of_change(subscriber);
    timer_yield(secrets->more);
}

void secrets_serve(Secrets *secrets, int link) {
    Subscriber *subscriber = NEW(Subscriber);
    subscriber->secrets = secrets;
    subscriber->link =
        link_new(link, ROLE_REVIEWER, ROLE_LAUNCHER,
                 &(LinkHandler){on_launcher_message, on_launcher_closed, subscriber});
    TAILQ_INSERT_TAIL(&secrets->subscribers, subscriber, entry);
}
