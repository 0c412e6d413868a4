#include "supervisor/daemon/workspace/resolver.h"

#include "protocol/base/log.h"
#include "protocol/redact/redact.h"
#include "supervisor/daemon/core/child.h"

#include <unistd.h>

#define LINGER_MS 5000
#define MAX_FOR_FOLDER 4
#define MAX_IDLE_FOR_USER 16
#define MAX_FILES_WITH_TEXT 1024

struct Resolver {
    TAILQ_ENTRY(Resolver) entry;
    Supervisor *supervisor;
    Identity identity; /* zeroed, but for a service user's */
    char *folder;
    Child *user, *trusted; /* `trusted` is NULL where `user` is both */
    ResolverJob *job;
    Timer *linger;
};

static Strings *files_with_text(Supervisor *supervisor, uid_t uid) {
    VEC_EACH (each, &supervisor->files_with_text)
        if (each->uid == uid)
            return &each->paths;
    return &vec_push(&supervisor->files_with_text, (UserFiles){uid})->paths;
}

List resolver_files_with_text(Supervisor *supervisor, const Identity *service_user) {
    return strings_list(files_with_text(supervisor, service_user ? service_user->uid : 0));
}

static bool note_file(Supervisor *supervisor, uid_t uid, const Message *message) {
    Strings *paths = files_with_text(supervisor, uid);
    if (message->type == MESSAGE_file_had_text && paths->count < MAX_FILES_WITH_TEXT)
        strings_add_once(paths, message->file_had_text.path);
    return message->type == MESSAGE_file_had_text;
}

static void resolver_free(void *context) {
    Resolver *resolver = context;
    if (resolver->job)
        resolver->job->resolver = NULL;
    TAILQ_REMOVE(&resolver->supervisor->resolvers, resolver, entry);
    child_abandon(resolver->user);
    child_abandon(resolver->trusted);
    timer_free(resolver->linger);
    free(resolver->folder);
    free(resolver);
}

/* It is told from the loop, and gets no other resolver meanwhile. */
static void job_fail(ResolverJob *job, const char *problem) {
    job->failure = xstrdup(problem);
    timer_start(job->deadline, 0);
}

static void job_finish(ResolverJob *job, const char *problem) {
    resolver_cancel(job);
    job->kind->done(job, problem);
}

static bool take_answer(Resolver *resolver, Message *message) {
    ResolverJob *job = resolver->job;
    if (!job || !job->kind->take(job, message))
        return false;
    if (--job->awaited > 0)
        return true;
    resolver->job = NULL;
    job->resolver = NULL;
    timer_start(resolver->linger, LINGER_MS);
    job_finish(job, NULL);
    return true;
}

static bool needs_trust(const Message *message) {
    return message->type == MESSAGE_connector_resolved || message->type == MESSAGE_home_resolved;
}

static bool on_user_message(void *context, Message *message) {
    Resolver *resolver = context;
    return note_file(resolver->supervisor, resolver->identity.uid, message) ||
           (!(resolver->trusted && needs_trust(message)) && take_answer(resolver, message));
}

static bool on_trusted_message(void *context, Message *message) {
    Resolver *resolver = context;
    return note_file(resolver->supervisor, 0, message) ||
           (needs_trust(message) && take_answer(resolver, message));
}

static void on_ended(void *context, Child *child) {
    Resolver *resolver = context;
    AUTO_FREE char *fate = child_fate(child);
    *(child == resolver->user ? &resolver->user : &resolver->trusted) = NULL;
    if (resolver->job)
        job_fail(resolver->job, fate);
    resolver_free(resolver);
}

static bool start_children(Resolver *resolver, const Identity *service_user, Error *error) {
    ChildSpec spec = {.role = ROLE_RESOLVER,
                      .service_user = service_user,
                      .quiet = true,
                      .handler = {on_user_message, on_ended, resolver}};
    int ends[2];
    resolver->user = child_start(resolver->supervisor, &spec, error);
    if (!resolver->user || !service_user)
        return resolver->user;
    spec.service_user = NULL;
    spec.handler.message = on_trusted_message;
    if (!(resolver->trusted = child_start(resolver->supervisor, &spec, error)) ||
        !link_pair(ends, error))
        return false;
    link_send(resolver->user->link, wire, .role = ROLE_RESOLVER, .link = ends[0]);
    link_send(resolver->trusted->link, wire, .role = ROLE_RESOLVER, .link = ends[1]);
    return true;
}

/* NULL if the job must wait its turn, or has failed. */
static Resolver *resolver_for(ResolverJob *job) {
    const Identity *identity = job->service_user ?: &(Identity){0};
    size_t busy = 0, idle = 0;
    TAILQ_EACH_SAFE (each, &job->supervisor->resolvers, entry) {
        bool fits = identity_equal(&each->identity, identity) && streq(each->folder, job->folder);
        if (fits && !each->job && each->user->link && !each->user->fault)
            return each;
        busy += fits && each->job;
        if (!each->job && each->identity.uid == identity->uid && ++idle > MAX_IDLE_FOR_USER)
            resolver_free(each);
    }
    if (busy >= MAX_FOR_FOLDER)
        return NULL;
    Error error;
    Resolver *resolver = NEW(Resolver);
    *resolver = (Resolver){.supervisor = job->supervisor,
                           .identity = *identity,
                           .folder = xstrdup(job->folder),
                           .linger = timer_new(resolver_free, resolver)};
    TAILQ_INSERT_HEAD(&job->supervisor->resolvers, resolver, entry);
    if (start_children(resolver, job->service_user, &error))
        return resolver;
    resolver_free(resolver);
    job_fail(job, error.text);
    return NULL;
}

static void job_try(ResolverJob *job) {
    if (job->resolver || job->failure || job->supervisor->phase != PHASE_SERVING)
        return;
    Resolver *resolver = job->resolver = resolver_for(job);
    if (!resolver)
        return;
    resolver->job = job;
    timer_stop(resolver->linger);
    job->awaited =
        job->kind->ask(job, resolver->user->link, (resolver->trusted ?: resolver->user)->link);
}

static void on_deadline(void *context) {
    ResolverJob *job = context;
    AUTO_FREE char *problem =
        steal(&job->failure)
            ?: xprintf("reading %s and the files that the config names took over %d seconds; "
                       "one may be on a mount that does not answer",
                       job->folder[0] ? job->folder : "the home folder", RESOLVER_JOB_SECONDS);
    log_line("%s", problem);
    job_finish(job, problem);
}

static void on_turn(void *context) {
    Supervisor *supervisor = context;
    ResolverJob *job;
    TAILQ_FOREACH (job, &supervisor->resolver_jobs, entry)
        job_try(job);
}

void resolver_submit(ResolverJob *job) {
    Supervisor *supervisor = job->supervisor;
    resolver_cancel(job);
    supervisor->resolver_turn = supervisor->resolver_turn ?: timer_new(on_turn, supervisor);
    job->deadline = timer_new(on_deadline, job);
    timer_start(job->deadline, RESOLVER_JOB_SECONDS * 1000);
    TAILQ_INSERT_TAIL(&supervisor->resolver_jobs, job, entry);
    job_try(job);
}

void resolver_cancel(ResolverJob *job) {
    if (!job->deadline)
        return;
    if (job->resolver)
        resolver_free(job->resolver);
    timer_free(steal(&job->deadline));
    free(steal(&job->failure));
    TAILQ_REMOVE(&job->supervisor->resolver_jobs, job, entry);
    if (!TAILQ_EMPTY(&job->supervisor->resolver_jobs))
        timer_start(job->supervisor->resolver_turn, 0);
}

void resolvers_stop(Supervisor *supervisor) {
    TAILQ_EACH_SAFE (resolver, &supervisor->resolvers, entry)
        resolver_free(resolver);
}

bool resolver_ask_audit(Supervisor *supervisor, const Message *request,
                        bool (*take)(void *context, const Message *answer), void *context,
                        Error *error) {
    Child *child =
        child_start(supervisor, &(ChildSpec){.role = ROLE_RESOLVER, .quiet = true}, error);
    if (!child)
        return false;
    link_send(child->link, resolve_begin, .home = supervisor->home, .env = (List)environ,
              .had_text = resolver_files_with_text(supervisor, NULL), .salt = fingerprint_salt());
    link_send_message(child->link, request);
    const Message *answer;
    bool ok = true;
    do {
        answer = link_wait(child->link, RESOLVER_JOB_SECONDS * 1000, error);
        if (!answer)
            ok = error->code == ERROR_INTERRUPTED ||
                 error_prefix(error, "cannot read the files that \"audit\" names");
        else if (answer->type != MESSAGE_ready && !note_file(supervisor, 0, answer))
            ok = take(context, answer) || error_set(error, "the resolver gave a wrong answer");
    } while (ok && (!answer || answer->type != MESSAGE_audit_resolved));
    ok = ok && (!answer->audit_resolved.problem[0] ||
                error_set(error, "%s", answer->audit_resolved.problem));
    child_abandon(child);
    return ok;
}
