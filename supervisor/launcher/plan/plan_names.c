/* The other names that the user knows a granted folder by: a workspace is often entered through a
 * link, and so is a home. */
#include "supervisor/launcher/plan/user_places.h"

#include "supervisor/launcher/plan/look.h"

static void keep_name(Plan *plan, const char *name) {
    SCOPED(Trace) trace = {0};
    if (name && plan_trace(plan, name, &trace) &&
        (plan_shows(plan, trace.path) || path_within(plan->launch->workspace, trace.path) ||
         streq(trace.path, plan->user_home)))
        plan_keep_links(plan, &trace);
}

void plan_names(Plan *plan) {
    keep_name(plan, places_get(plan, "PWD"));
    keep_name(plan, places_get(plan, "HOME"));
    /* An editor that starts an agent sets no PWD, and such links are mostly at the top of home. */
    DIR *home = look_opendir(plan->user_home);
    for (const struct dirent *entry; home && (entry = readdir(home));) {
        if (entry->d_type != DT_LNK || home_name_is_programs(entry->d_name))
            continue;
        AUTO_FREE char *link = path_join(plan->user_home, entry->d_name);
        keep_name(plan, link);
    }
    if (home)
        closedir(home);
}
