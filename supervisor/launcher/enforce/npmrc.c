#include "supervisor/launcher/enforce/npmrc.h"

#include "protocol/base/file.h"

#define PREFIX "npm_config_"

static Buf scope_lines(const LaunchSpec *launch) {
    Buf lines = {0};
    LIST_EACH (entry, launch->env)
        if (!launch->read_only && starts_with(entry, PREFIX "@") && strstr(entry, ":registry=") &&
            !strpbrk(entry, "\r\n"))
            buf_printf(&lines, "%s\n", entry + strlen(PREFIX));
    return lines;
}

bool npmrc_write(const LaunchSpec *launch, const char *folder, Error *error) {
    SCOPED(Buf) lines = scope_lines(launch);
    return !lines.len || file_create(folder, "npmrc", buf_str(&lines), 0444, error);
}

void npmrc_add_variable(const LaunchSpec *launch, const char *folder, Strings *env) {
    SCOPED(Buf) lines = scope_lines(launch);
    List set = strings_list(env);
    if (!lines.len)
        return;
    if (!list_value(set, PREFIX "userconfig") && !list_value(set, "NPM_CONFIG_USERCONFIG"))
        strings_add_owned(env, xprintf(PREFIX "userconfig=%s/npmrc", folder));
    else if (!list_value(set, PREFIX "globalconfig") && !list_value(set, "NPM_CONFIG_GLOBALCONFIG"))
        strings_add_owned(env, xprintf(PREFIX "globalconfig=%s/npmrc", folder));
}
