#include "supervisor/launcher/plan/plan.h"

#include "protocol/base/log.h"
#include "protocol/config/environment.h"
#include "supervisor/launcher/plan/gitconfig.h"
#include "supervisor/launcher/plan/guarded.h"
#include "supervisor/launcher/plan/program.h"
#include "supervisor/launcher/plan/witness.h"

#include <errno.h>
#include <sys/stat.h>

#include "supervisor/launcher/plan/look.h"

#define MAX_ALLOWED_PATHS 256

const char *plan_writable(const Plan *plan, const char *path) {
    LIST_EACH (folder, strings_list(&plan->write))
        if (path_within(path, folder))
            return folder;
    return NULL;
}

bool plan_shows(const Plan *plan, const char *path) {
    return plan_writable(plan, path) || path_within_any(path, strings_list(&plan->read));
}

static const char *plantable_link(const Plan *plan, const Trace *trace) {
    LIST_EACH (link, strings_list(&trace->links))
        if (plan_writable(plan, link))
            return link;
    return NULL;
}

bool plan_trace(const Plan *plan, const char *path, Trace *trace) {
    return path[0] == '/' && trace_path(trace, path) && !plantable_link(plan, trace);
}

void plan_keep_links(Plan *plan, const Trace *trace) {
    strings_add_all(&plan->links, strings_list(&trace->links));
    strings_add_all(&plan->targets, strings_list(&trace->targets));
}

void plan_read_traced(Plan *plan, const Trace *trace) {
    plan_keep_links(plan, trace);
    strings_add(&plan->read, trace->path);
}

void plan_read(Plan *plan, const char *path) {
    SCOPED(Trace) trace = {0};
    if (plan_trace(plan, path, &trace))
        plan_read_traced(plan, &trace);
}

void plan_add_file(Plan *plan, const char *name, const char *text) {
    if (list_has(strings_list(&plan->file_names), name))
        return;
    strings_add(&plan->file_names, name);
    strings_add(&plan->file_texts, text);
}

/* Puts "/" before every other byte, so that a folder's contents follow it directly. */
static int compare_paths(const void *left, const void *right) {
    const unsigned char *a = *(unsigned char *const *)left, *b = *(unsigned char *const *)right;
    while (*a && *a == *b)
        a++, b++;
    return (*a == '/' ? 1 : *a * 2) - (*b == '/' ? 1 : *b * 2);
}

void paths_outermost(Strings *paths) {
    Strings kept = {0};
    if (paths->count)
        qsort(paths->data, paths->count, sizeof(*paths->data), compare_paths);
    LIST_EACH (path, strings_list(paths))
        if (!kept.count || !path_within(path, kept.data[kept.count - 1]))
            strings_add(&kept, path);
    strings_clear(paths);
    *paths = kept;
}

/* The sandbox has a root of its own, so an allowed path of "/" stands for the folders in it. */
static void add_top_folders(Strings *allowed_paths) {
    DIR *root = look_opendir("/");
    for (const struct dirent *entry; root && (entry = readdir(root));)
        if (entry->d_type != DT_LNK &&
            !list_has(LIST(".", "..", "proc", "sys", "dev", "tmp"), entry->d_name))
            strings_add_owned(allowed_paths, path_join("/", entry->d_name));
    if (root)
        closedir(root);
}

static bool add_allowed_path(Plan *plan, const char *path, bool writable, Error *error) {
    SCOPED(Trace) trace = {0};
    Strings *allowed_paths = writable ? &plan->write : &plan->read;
    if (path[0] != '/')
        return error_set(error, "the sandbox grant \"%s\" is not an absolute path", path);
    if (!trace_path(&trace, path)) {
        log_line("the sandbox grant %s is left out: %s", path, strerror(trace.problem));
        return true;
    }
    if (plantable_link(plan, &trace))
        return true; /* check_allowed_paths() decides */
    if (path_within(trace.path, "/proc") || streq(trace.path, "/dev"))
        return error_set(error, "%s cannot be granted: a sandbox has its own", path);
    if (writable && path_within(trace.path, "/sys")) /* uid 0 needs no capability there */
        return error_set(error, "%s can be granted only for reading", path);
    plan_keep_links(plan, &trace);
    if (streq(trace.path, "/"))
        add_top_folders(allowed_paths);
    else
        strings_add(allowed_paths, trace.path);
    return true;
}

/* An allowed path by way of a link in a writable folder stands only if it adds nothing. */
static bool check_allowed_paths(const Plan *plan, List paths, bool writable, Error *error) {
    LIST_EACH (path, paths) {
        SCOPED(Trace) trace = {0};
        const char *link = trace_path(&trace, path) ? plantable_link(plan, &trace) : NULL;
        if (link &&
            !(writable ? plan_writable(plan, trace.path) != NULL : plan_shows(plan, trace.path)))
            return error_set(error,
                             "the sandbox grant %s leads through %s, a link that sandboxes can "
                             "change: grant the real path in its place",
                             path, link);
    }
    return true;
}

static bool add_writable(Plan *plan, Error *error) {
    const LaunchSpec *launch = plan->launch;
    SCOPED(Strings) wanted = {0};
    SCOPED(Strings) direct = {0};
    if (*launch->workspace) {
        SCOPED(Trace) trace = {0};
        if (!trace_path(&trace, launch->workspace) || trace.links.count)
            return error_set(error, "cannot use the workspace %s: %s", launch->workspace,
                             trace.problem ? strerror(trace.problem) : "its path has a link in it");
        strings_add(&wanted, launch->workspace);
    }
    strings_add_all(&wanted, launch->write);
    /* A later allowed path may hold the link that an earlier one passes, so all are looked at
     * first. */
    LIST_EACH (path, strings_list(&wanted)) {
        AUTO_FREE char *real = look_realpath(path);
        if (real)
            strings_add(&plan->write, real);
    }
    LIST_EACH (path, strings_list(&wanted)) {
        SCOPED(Trace) trace = {0};
        if (!trace_path(&trace, path) || !plantable_link(plan, &trace))
            strings_add(&direct, path);
    }
    strings_clear(&plan->write);
    LIST_EACH (path, strings_list(&direct))
        if (!add_allowed_path(plan, path, true, error))
            return false;
    return check_allowed_paths(plan, launch->write, true, error);
}

static void simplify(Plan *plan) {
    SCOPED(Strings) read = plan->read;
    plan->read = (Strings){0};
    paths_outermost(&plan->write);
    paths_outermost(&read);
    LIST_EACH (path, strings_list(&read))
        if (!plan_writable(plan, path))
            strings_add(&plan->read, path);
}

/* A mount needs its folder. The person saw a real path, so no link may lead it elsewhere. */
static bool make_folder(const char *path, Error *error) {
    AUTO_FREE char *made = xstrdup(path);
    for (char *slash = made; slash;) {
        if ((slash = strchr(slash + 1, '/')))
            *slash = '\0';
        struct stat status;
        if (lstat(made, &status) < 0 ? mkdir(made, 0755) < 0
                                     : S_ISLNK(status.st_mode) && (errno = ELOOP))
            return error_errno(error, "cannot make the folder %s", made);
        if (slash)
            *slash = '/';
    }
    return true;
}

/* The user's certificates, and the folders that people allowed, have bounds of their own. */
static size_t count_configured(const LaunchSpec *launch) {
    size_t count = list_count(launch->read) + list_count(launch->write);
    LIST_EACH (path, launch->read) {
        bool is_certificate = false;
        LIST_EACH (name, certificate_variables)
            is_certificate |= str_equal(str(look_variable(launch->env, name)), str(path));
        count -= is_certificate;
    }
    return count - MIN(count, list_count(launch->allowed));
}

static bool plan_allowed_paths(Plan *plan, Error *error) {
    const LaunchSpec *launch = plan->launch;
    if (count_configured(launch) > MAX_ALLOWED_PATHS)
        return error_set(error, "a sandbox takes at most %d grants", MAX_ALLOWED_PATHS);
    LIST_EACH (path, launch->allowed)
        if (list_has(launch->write, path) && !make_folder(path, error))
            return false;
    if (!add_writable(plan, error))
        return false;
    plan_git(plan);
    witnesses_go_by_name(true);
    plan_system(plan);
    witnesses_go_by_name(false);
    plan_program(plan);
    LIST_EACH (path, launch->read)
        if (!add_allowed_path(plan, path, false, error))
            return false;
    gitconfig_show_files(plan);
    plan_home(plan);
    plan_names(plan);
    plan_remotes(plan);
    simplify(plan);
    return check_allowed_paths(plan, launch->read, false, error);
}

Protections *launch_protections(const LaunchSpec *launch) {
    Config config = {.allow_env_files = launch->allow_env_files};
    WorkspaceContext ctx;
    workspace_context_init(&ctx, &(Message_configure){.workspace = launch->workspace,
                                                      .user = "",
                                                      .home = launch->user_home,
                                                      .own = launch->own,
                                                      .programs = launch->programs,
                                                      .moved = launch->moved});
    strings_add_all(&config.protect, launch->protect);
    strings_add_all(&config.guardrail_files, launch->guardrails);
    Protections *protections = protections_new(&config, &ctx);
    strings_clear(&config.protect);
    strings_clear(&config.guardrail_files);
    workspace_context_clear(&ctx);
    return protections;
}

bool plan_make(Plan *plan, const LaunchSpec *launch, bool monitored, Error *error) {
    *plan = (Plan){.launch = launch, .user_home = look_realpath(launch->user_home)};
    if (!plan->user_home)
        plan->user_home = xstrdup(launch->user_home);
    plan->bounds = (Bounds){launch->workspace, plan->user_home};
    AUTO(Protections) *protections = launch_protections(launch);
    protections_mounts(protections, &plan->hidden_globs, &plan->readonly_globs);
    if (!launch->argv[0])
        return error_set(error, "no program was named");
    if (launch->read_only && !launch->sandbox)
        return error_set(error, "it was allowed only for a read-only sandbox, and there is none");
    plan->program =
        program_find(launch->argv[0], look_variable(launch->env, "PATH"), launch->cwd, error);
    if (!plan->program || !launch->sandbox)
        return plan->program != NULL;
    if (!plan_allowed_paths(plan, error) || !plan_secrets(plan, protections, error) ||
        !plan_protect(plan, error))
        return false;
    plan_home_settle(plan);
    plan_repository(plan);
    plan_masks(plan);
    gitconfig_plan(plan);
    plan_filters(plan);
    if (monitored)
        plan_leave_to_monitor(plan, protections);
    Strings *searched[] = {&plan->hidden_globs, &plan->readonly_globs, &plan->patterns,
                           &plan->secrets};
    for (size_t i = 0; i < COUNT(searched); i++) /* long, and of no use to the launcher */
        strings_clear(searched[i]);
    return true;
}

void plan_clear(Plan *plan) {
    Strings *lists[] = {
        &plan->read,          &plan->write,          &plan->links,      &plan->targets,
        &plan->hidden_globs,  &plan->readonly_globs, &plan->hidden,     &plan->readonly,
        &plan->pinned,        &plan->absent,         &plan->below,      &plan->env,
        &plan->patterns,      &plan->withheld,       &plan->caches,     &plan->runtimes,
        &plan->alias_sources, &plan->alias_places,   &plan->sealed,     &plan->unsealed,
        &plan->secrets,       &plan->file_names,     &plan->file_texts, &plan->mask_shapes,
        &plan->guarded,       &plan->git_names,      &plan->git_targets};
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_clear(lists[i]);
    free(plan->program);
    free(plan->user_home);
    free(plan->home);
    free(plan->git_folder);
    free(plan->own_shown);
    free(plan->repository);
    free(plan->around);
}
