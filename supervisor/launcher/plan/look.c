#include "supervisor/launcher/plan/witness.h"

#define LOOK_IMPLEMENTATION
#include "supervisor/launcher/plan/look.h"

/* Before the look itself, so that a change between the two makes the plan stale. */
static void note(const char *path, bool listed) {
    SCOPED(Trace) trace = {0};
    if (witnesses_are_collected() && trace_path(&trace, path) && listed)
        witness_listing(trace.path);
}

bool look_stat(const char *path, struct stat *status) {
    note(path, false);
    return stat(path, status) == 0;
}

bool look_exists(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    return look_stat(path, &(struct stat){0});
}

char *look_realpath(const char *path) {
    note(path, false);
    return realpath(path, NULL);
}

DIR *look_opendir(const char *path) {
    note(path, true);
    return opendir(path);
}

bool look_read(const char *real_path, size_t max, Buf *out) {
    note(real_path, false);
    return read_regular(real_path, max, out);
}

bool look_count_names(const char *path, struct stat *status) {
    witness_name_count(path);
    return stat(path, status) == 0;
}

const char *look_variable(List env, const char *name) {
    witness_variable(name);
    return list_value(env, name);
}
