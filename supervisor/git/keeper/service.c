/* Reaching a remote through a program: the user's ssh, or git's own service on a local path. */
#include "supervisor/git/keeper/keeper.h"

#include <fcntl.h>
#include <unistd.h>

#define SYMBOLIC "ref: "

static void ssh_argv(const Keeper *keeper, const char *service, bool version_2, Strings *argv) {
    List env = strings_list(&keeper->env);
    const char *command =
        list_value(env, "GIT_SSH_COMMAND") ?: git_settings_get(&keeper->user, "core.sshcommand");
    const char *variant =
        list_value(env, "GIT_SSH_VARIANT") ?: git_settings_get(&keeper->user, "ssh.variant") ?: "ssh";
    Buf remote_command = {0};
    if (command) {
        AUTO_FREE char *script = xprintf("%s \"$@\"", command);
        strings_add_all(argv, LIST("sh", "-c", script, command));
    } else {
        strings_add(argv, list_value(env, "GIT_SSH") ?: "ssh");
    }
    if (version_2 && list_has(LIST("ssh", "auto"), variant))
        strings_add_all(argv, LIST("-o", "SendEnv=GIT_PROTOCOL"));
    if (keeper->url.port[0])
        strings_add_all(argv, LIST(strstr(variant, "plink") ? "-P" : "-p", keeper->url.port));
    strings_add(argv, keeper->url.host);
    /* Always in quotes, as git does it: servers that run no shell expect that. */
    buf_printf(&remote_command, "git-%s '", service);
    for (const char *at = keeper->url.path; *at; at++)
        buf_printf(&remote_command, strchr("'!", *at) ? "'\\%c'" : "%c", *at);
    buf_putc(&remote_command, '\'');
    strings_add_owned(argv, buf_take(&remote_command));
}

/* An earlier sandbox may have been able to write a local remote. So its hooks and config are never
 * given more than that repository. */
static ProgramSpec spec_for(const Keeper *keeper, List argv, List env) {
    const bool local = keeper->url.scheme == GIT_SCHEME_LOCAL;
    return (ProgramSpec){argv, env, .confined = local,
                         .repository = local ? keeper->url.path : NULL};
}

bool service_start(Keeper *keeper, bool version_2, Error *error) {
    const char *service = keeper->push ? "receive-pack" : "upload-pack";
    SCOPED(Strings) argv = {0};
    int up[2], down[2];
    if (pipe2(up, O_CLOEXEC) < 0 || pipe2(down, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int in = up[0];
    AUTO_CLOSE int out = down[1];
    keeper->to = up[1];
    keeper->from = down[0];
    if (keeper->url.scheme == GIT_SCHEME_SSH)
        ssh_argv(keeper, service, version_2, &argv);
    else
        strings_add_all(&argv, LIST("git", service, keeper->url.path));
    List env = LIST(version_2 ? "GIT_PROTOCOL=version=2" : NULL);
    const ProgramSpec spec = spec_for(keeper, strings_list(&argv), env);
    keeper->service = keeper_start(keeper, &spec, in, out, error);
    return keeper->service > 0;
}

char *service_default_branch(const Keeper *keeper) {
    const char *url = keeper->url.scheme == GIT_SCHEME_LOCAL ? keeper->url.path : keeper->url_text;
    const ProgramSpec spec =
        spec_for(keeper, LIST("git", "ls-remote", "--symref", "--", url, "HEAD"), NULL);
    SCOPED(Buf) out = {0};
    if (!keeper_run(keeper, &spec, &out))
        return NULL;
    /* The pattern also finds refs that only end in HEAD, but the real one comes first. */
    const char *text = buf_text(&out), *tab = strchrnul(text, '\t');
    if (!starts_with(tab, "\tHEAD\n"))
        return xstrdup("");
    return starts_with(text, SYMBOLIC)
               ? str_dup((Str){text + strlen(SYMBOLIC), (size_t)(tab - text) - strlen(SYMBOLIC)})
               : NULL;
}
