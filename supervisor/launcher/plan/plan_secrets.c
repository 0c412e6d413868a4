/* The secrets of the workspace and of the repository around it, from the reviewer's index, and
 * those of granted folders. */
#include "protocol/config/pattern.h"
#include "protocol/secrets/index.h"
#include "supervisor/launcher/plan/guarded.h"
#include "supervisor/launcher/plan/witness.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "supervisor/launcher/plan/look.h"

/* Each costs every command one look. */
#define MAX_GRANTED_FOLDERS 1000

static bool witness_folder(void *context UNUSED, const char *folder) {
    witness_listing(folder);
    return true;
}

/* An env file is a secret by what it holds. */
static void witness_file(const char *path) {
    look_stat(path, &(struct stat){0});
}

/* Nothing watches what this finds, so the plan is good until a name in one of the folders changes.
 */
static bool walk(const Plan *plan, const Protections *protections, const char *top, Strings *found,
                 Error *error) {
    AUTO_CLOSE int folder = open_real(top, O_PATH);
    if (folder < 0)
        return error_errno(error, "cannot look for secrets in %s", top);
    AUTO(SecretIndex) *index = secret_index_new(
        &(SecretIndexSpec){protections, plan->launch->workspace, top, folder,
                           .may_list = witness_folder, .before_file = witness_file});
    secret_index_work(index, UINT64_MAX);
    secret_index_list(index, found);
    return true;
}

typedef struct GrantWalk {
    const char *indexed;
    size_t folders;
} GrantWalk;

static bool may_list_granted(void *context, const char *folder) {
    GrantWalk *progress = context;
    if (path_within(folder, progress->indexed) || progress->folders++ >= MAX_GRANTED_FOLDERS)
        return false;
    witness_listing(folder);
    return true;
}

/* It may be as large as /opt, and secrets lie near the top of a project. A server's grants are left
 * alone: its own settings are there. */
static void walk_grant(const Plan *plan, const Protections *protections, const char *grant,
                       const char *indexed, Strings *found) {
    const LaunchSpec *launch = plan->launch;
    SCOPED(Trace) trace = {0};
    if ((!launch->command && !launch->agent) || list_has(launch->allowed, grant) ||
        !plan_trace(plan, grant, &trace) || !S_ISDIR(trace.status.st_mode))
        return;
    AUTO_CLOSE int folder = open_real(trace.path, O_PATH);
    GrantWalk progress = {indexed};
    AUTO(SecretIndex) *index = secret_index_new(&(SecretIndexSpec){
        protections, launch->workspace, trace.path, folder, .may_list = may_list_granted,
        .before_file = witness_file, .context = &progress});
    secret_index_work(index, UINT64_MAX);
    secret_index_list(index, found);
}

bool plan_secrets(Plan *plan, const Protections *protections, Error *error) {
    const LaunchSpec *launch = plan->launch;
    const char *top = plan->around ?: launch->workspace;
    SCOPED(Strings) found = {0};
    if (!*top)
        return true;
    if (str(launch->indexed).len && path_within(top, launch->indexed))
        strings_add_all(&found, launch->secrets);
    else if (walk(plan, protections, top, &found, error))
        witness_doubt(top); /* the reviewer's index will soon serve */
    else
        return false;
    LIST_EACH (grant, launch->write)
        walk_grant(plan, protections, grant, top, &found);
    LIST_EACH (grant, launch->read)
        walk_grant(plan, protections, grant, top, &found);
    /* A folder that a person allowed in passing was not chosen with its secrets in mind. */
    LIST_EACH (folder, launch->allowed) {
        struct stat status;
        if (lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
            !walk(plan, protections, folder, &found, error))
            return false;
    }
    LIST_EACH (path, strings_list(&found))
        if (starts_with(path, SECRET_INDEX_LEAD "/"))
            plan_guard_lead(plan, path + strlen(SECRET_INDEX_LEAD));
        else if (path[0] == '/' && !path_climbs(path) && plan_shows(plan, path))
            strings_add_owned(&plan->secrets, glob_escape(path));
    return true;
}
