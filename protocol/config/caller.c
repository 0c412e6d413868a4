#include "protocol/config/caller.h"

void caller_init(Caller *caller, const char *user, List groups, List roles, bool roles_alone) {
    *caller = (Caller){0};
    if (!user || !user[0])
        return;
    caller->user = xstrdup(user);
    caller->roles_alone = roles_alone;
    strings_add_all(&caller->groups, groups);
    strings_add_all(&caller->roles, roles);
}

void caller_clear(Caller *caller) {
    free(caller->user);
    strings_clear(&caller->groups);
    strings_clear(&caller->roles);
    *caller = (Caller){0};
}

bool caller_name_valid(const char *name) {
    return name && name[0] && strlen(name) <= CALLER_MAX_NAME_BYTES && is_visible(name);
}
