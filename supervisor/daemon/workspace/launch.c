#include "supervisor/daemon/workspace/launch.h"

static void put_list(Buf *out, List list) {
    LIST_EACH (item, list)
        buf_printf(out, "%zu:%s", strlen(item), item);
    buf_putc(out, ';');
}

static Digest launch_key(const Launch *launch, const Supervisor *supervisor, const Config *config) {
    SCOPED(Buf) all = {0};
    buf_printf(&all, "%s%d%d%d%d%d%03o", supervisor->salt, launch->global, launch->sandbox,
               launch->network, launch->asks_for_hosts, config->allow_env_files, launch->umask);
    buf_printf(&all, " %zu %zu %zu ", launch->sizes.memory, launch->sizes.tmp, launch->sizes.home);
    put_list(&all, LIST(launch->server, launch->cwd));
    const Strings *lists[] = {&launch->argv,   &launch->env,     &launch->read,    &launch->write,
                              &launch->roots,  &config->protect, &launch->remote,  &launch->hosts,
                              &launch->routes, &launch->egress,  &launch->proxies, &launch->masks};
    for (size_t i = 0; i < COUNT(lists); i++)
        put_list(&all, strings_list(lists[i]));
    return digest_of(buf_str(&all));
}

void launch_name(Launch *launch, const Supervisor *supervisor, const Config *config) {
    if (launch->server[0])
        launch->key = launch_key(launch, supervisor, config);
}

Launch *launch_new(LaunchKind kind, const char *name) {
    Launch *launch = NEW(Launch);
    launch->kind = kind;
    launch->agent = kind == LAUNCH_AGENT ? xstrdup(name) : NULL;
    launch->server = xstrdup(launch->agent ? "" : name);
    launch->place = launch->agent ? xprintf("agents.%s.sandbox.network", name)
                    : name[0]     ? xprintf("mcpServers.%s.sandbox.network", name)
                                  : xstrdup("commands.sandbox.network");
    return launch_keep(launch);
}

Launch *launch_keep(Launch *launch) {
    launch->references++;
    return launch;
}

void launch_drop(Launch *launch) {
    if (!launch || --launch->references > 0)
        return;
    Strings *lists[] = {&launch->argv,          &launch->env,          &launch->read,
                        &launch->write,         &launch->roots,        &launch->writable,
                        &launch->programs,      &launch->fingerprints, &launch->variables,
                        &launch->remote,        &launch->hosts,        &launch->routes,
                        &launch->egress,        &launch->proxies,      &launch->masks,
                        &launch->folder_grants, &launch->approved};
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_clear(lists[i]);
    free(launch->server);
    free(launch->agent);
    free(launch->problem);
    free(launch->cwd);
    free(launch->place);
    free(launch->url);
    free(launch->model);
    free(launch);
}
