#include "supervisor/daemon/workspace/place.h"

#include "protocol/base/file.h"
#include "protocol/config/protect.h"

#include <limits.h>
#include <pwd.h>
#include <unistd.h>

static size_t ask(ResolverJob *job, Link *user, Link *trusted) {
    const Place *place = (Place *)job;
    link_send(user, resolve_place, place->path, place->home, job->service_user != NULL,
              place->guardrails, strings_list(&place->moved));
    if (job->service_user)
        link_send(trusted, resolve_home, place->home);
    return job->service_user ? 2 : 1;
}

static void set_text(char **text, const char *value) {
    free(*text);
    *text = xstrdup(value);
}

/* Under root the folder decides the account, so the kernel must say that it is the one named. */
static bool take_folder(Place *place, Message_place_resolved *answer) {
    AUTO_FREE char *opened = geteuid() == 0 ? fd_path(answer->folder) : xstrdup(place->path);
    if (list_count(answer->moved) != place->moved.count)
        return false;
    if (!opened || !streq(opened, place->path))
        place->problem = xprintf("the workspace %s is no real path", place->path);
    for (size_t i = 0; i < place->moved.count; i++) {
        if (strncmp(answer->moved[i], place->moved.data[i],
                    strcspn(place->moved.data[i], "=") + 1) != 0)
            return false;
        set_text(&place->moved.data[i], answer->moved[i]);
    }
    set_text(&place->guardrails, answer->guardrails);
    buf_put(&place->project, answer->project);
    place->folder = steal_fd(&answer->folder);
    return true;
}

static bool take(ResolverJob *job, Message *answer) {
    Place *place = (Place *)job;
    if (answer->type == MESSAGE_home_resolved && job->service_user)
        set_text(&place->home, answer->home_resolved.path);
    else if (place->problem || place->folder >= 0)
        return false;
    else if (answer->type == MESSAGE_place_refused)
        set_text(&place->problem, answer->place_refused.problem);
    else
        return answer->type == MESSAGE_place_resolved &&
               take_folder(place, &answer->place_resolved);
    return true;
}

static void done(ResolverJob *job, const char *problem) {
    Place *place = (Place *)job;
    if (problem)
        set_text(&place->problem, problem);
    place->found(place->context);
}

static void add_moved(Strings *moved, List environment) {
    LIST_EACH (assignment, environment) {
        const char *value = protect_is_moved_by(assignment) ? strchr(assignment, '=') + 1 : "";
        if (*value && strlen(value) < PATH_MAX && moved->count < MAX_MOVED)
            strings_add_once(moved, assignment);
    }
}

Place *place_find(Supervisor *supervisor, const Identity *identity, const char *path,
                  List environment, void (*found)(void *context), void *context) {
    static const ResolverKind kind = {ask, take, done};
    const Identity *service_user = as_service_user(supervisor, identity);
    const struct passwd *account = service_user ? getpwuid(identity->uid) : NULL;
    Place *place = NEW(Place);
    *place = (Place){.path = xstrdup(path),
                     .home = xstrdup(!service_user                          ? supervisor->home
                                     : account && account->pw_dir[0] == '/' ? account->pw_dir
                                                                            : "/nonexistent"),
                     .folder = -1,
                     .guardrails = xstrdup(list_value(environment, GUARDRAILS_VARIABLE) ?: ""),
                     .found = found,
                     .context = context};
    add_moved(&place->moved, (List)environ);
    add_moved(&place->moved, environment);
    place->job = (ResolverJob){&kind, supervisor, service_user, place->path};
    resolver_submit(&place->job);
    return place;
}

void place_free(Place *place) {
    if (!place)
        return;
    resolver_cancel(&place->job);
    close_fd(&place->folder);
    strings_clear(&place->moved);
    buf_clear(&place->project);
    free(place->path);
    free(place->home);
    free(place->problem);
    free(place->guardrails);
    free(place);
}
