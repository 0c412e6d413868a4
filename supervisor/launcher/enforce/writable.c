#include "supervisor/launcher/enforce/writable.h"

#include "supervisor/launcher/enforce/outer.h"

static bool overlaps(const char *folder, const Strings *paths) {
    LIST_EACH (path, strings_list(paths))
        if (path_within(path, folder) || path_within(folder, path))
            return true;
    return false;
}

static bool reaches_watched(const Writable *writable, const Plan *plan, const char *folder) {
    for (size_t i = 0; i < plan->alias_places.count; i++)
        if (path_within(plan->alias_places.data[i], folder) &&
            overlaps(plan->alias_sources.data[i], &writable->watched))
            return true;
    return overlaps(folder, &writable->watched);
}

static void add_all(Writable *writable, const Plan *plan, List folders) {
    LIST_EACH (folder, folders)
        strings_add(reaches_watched(writable, plan, folder) ? &writable->served : &writable->direct,
                    folder);
}

void writable_find(Writable *writable, const Sandbox *sandbox) {
    const Plan *plan = sandbox->plan;
    SCOPED(Strings) others = {0};
    if (!sandbox->monitored)
        return;
    if (!plan->launch->read_only)
        strings_add_all(&writable->watched, strings_list(&plan->write));
    strings_add(&others, sandbox->tmp);
    if (sandbox->kind == SANDBOX_NAMESPACES) {
        strings_add_all(&others, LIST("/dev/shm", "/dev/pts"));
    } else {
        outer_shared_folders(plan, &others);
        if (!plan->launch->read_only)
            strings_add_owned(&others, realpath(sandbox->home, NULL) ?: xstrdup(sandbox->home));
    }
    if (sandbox->kind == SANDBOX_NAMESPACES && !plan->launch->read_only) {
        /* Even if it holds nothing watched yet, since a folder may be granted later. */
        strings_add_all(&writable->served, LIST(SANDBOX_HOME, plan->home));
        strings_add_all(&others, strings_list(&plan->caches));
        strings_add_all(&others, strings_list(&plan->runtimes));
        LIST_EACH (source, strings_list(&plan->alias_sources))
            if (!plan_shows(plan, source))
                strings_add(&others, source);
    }
    add_all(writable, plan, strings_list(&others));
}

void writable_clear(Writable *writable) {
    strings_clear(&writable->watched);
    strings_clear(&writable->served);
    strings_clear(&writable->direct);
}

bool writable_is_withheld(const Writable *writable, const char *folder) {
    return list_has(strings_list(&writable->served), folder) ||
           overlaps(folder, &writable->watched);
}
