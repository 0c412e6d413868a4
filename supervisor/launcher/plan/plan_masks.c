/*
 * How each mask must look to git. git takes a tracked file of another size or mode for modified,
 * without asking the filter that would say otherwise. So a mask gets both from the index.
 */
#include "protocol/base/map.h"
#include "supervisor/launcher/plan/git_index.h"
#include "supervisor/launcher/plan/plan.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "supervisor/launcher/plan/look.h"

/* The index files of one work tree. A large one is mostly passed over, so they are mapped. */
typedef struct IndexFiles {
    const Plan *plan;
    char *folder;
    VEC(Str) mapped;
} IndexFiles;

static Str map_index(void *context, const char *name) {
    IndexFiles *files = context;
    AUTO_FREE char *path = path_join(files->folder, name);
    SCOPED(Trace) trace = {0};
    struct stat status;
    if (!plan_trace(files->plan, path, &trace) || !plan_shows(files->plan, trace.path) ||
        !S_ISREG(trace.status.st_mode))
        return str(NULL);
    AUTO_CLOSE int fd = open_real(trace.path, O_RDONLY | O_NONBLOCK);
    const char *bytes = fd < 0 || fstat(fd, &status) < 0
                            ? MAP_FAILED
                            : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? str(NULL)
                               : *vec_push(&files->mapped, (Str){bytes, (size_t)status.st_size});
}

char *plan_work_tree(const Plan *plan, const char *path) {
    if (!plan->repository || !path_within(path, plan->repository) || streq(path, plan->repository))
        return NULL;
    char *top = path_parent(path);
    while (strlen(top) > strlen(plan->repository) && !look_exists(top, ".git"))
        *strrchr(top, '/') = '\0';
    return top;
}

typedef VEC(Tracked) TrackedFiles;

typedef struct MaskSearch {
    const Plan *plan;
    Map by_work_tree; /* to TrackedFiles */
    Map shapes;       /* by path, to a text */
} MaskSearch;

static int compare_tracked(const void *left, const void *right) {
    return strcmp(((const Tracked *)left)->name, ((const Tracked *)right)->name);
}

static void search_work_tree(Str key, void *value, void *context) {
    MaskSearch *search = context;
    TrackedFiles *wanted = value;
    AUTO_FREE char *top = str_dup(key);
    AUTO_FREE char *folder = git_pointer_read(top, ".git", "gitdir: ") ?: path_join(top, ".git");
    IndexFiles files = {search->plan, folder};
    qsort(wanted->data, wanted->count, sizeof(*wanted->data), compare_tracked);
    git_index_find(map_index(&files, "index"), map_index, &files, wanted->data, wanted->count);
    VEC_EACH (file, wanted) {
        AUTO_FREE char *path = path_join(top, file->name);
        if (S_ISREG(file->mode))
            free(map_put(&search->shapes, str(path),
                         xprintf("%u%s", file->size, file->mode & S_IXUSR ? "x" : "")));
    }
    VEC_EACH (mapping, &files.mapped)
        munmap((void *)mapping->data, mapping->len);
    vec_clear(&files.mapped);
    vec_clear(wanted);
}

void plan_masks(Plan *plan) {
    MaskSearch search = {plan};
    LIST_EACH (path, strings_list(&plan->hidden)) {
        AUTO_FREE char *top = plan_work_tree(plan, path);
        if (!top)
            continue;
        TrackedFiles *wanted = map_get(&search.by_work_tree, str(top));
        if (!wanted)
            map_put(&search.by_work_tree, str(top), wanted = NEW(TrackedFiles));
        vec_push(wanted, (Tracked){path + strlen(top) + 1});
    }
    map_each(&search.by_work_tree, search_work_tree, &search);
    LIST_EACH (path, strings_list(&plan->hidden))
        strings_add(&plan->mask_shapes, map_get(&search.shapes, str(path)) ?: "0");
    map_free_values(&search.by_work_tree);
    map_free_values(&search.shapes);
}
