/* Reaching a remote through a program: the user's ssh, or git's own service on a local path. */
#include "supervisor/git/courier/courier.h"

#include <fcntl.h>
#include <unistd.h>

#define SYMBOLIC "ref: "

static void ssh_argv(const Courier *courier, const char *service, bool version_2, Strings *argv) {
    List env = strings_list(&courier->env);
    const char *command =
        list_value(env, "GIT_SSH_COMMAND") ?: git_settings_get(&courier->user, "core.sshcommand");
    const char *variant =
        list_value(env, "GIT_SSH_VARIANT") ?: git_settings_get(&courier->user, "ssh.variant") ?: "ssh";
    Buf remote_command = {0};
    if (command) {
        AUTO_FREE char *script = xprintf("%s \"$@\"", command);
        strings_add_all(argv, LIST("sh", "-c", script, command));
    } else {
        strings_add(argv, list_value(env, "GIT_SSH") ?: "ssh");
    }
    if (version_2 && list_has(LIST("ssh", "auto"), variant))
        strings_add_all(argv, LIST("-o", "SendEnv=GIT_PROTOCOL"));
    if (courier->url.port[0])
        strings_add_all(argv, LIST(strstr(variant, "plink") ? "-P" : "-p", courier->url.port));
    strings_add(argv, courier->url.host);
    /* Always in quotes, as git does it: servers that run no shell expect that. */
    buf_printf(&remote_command, "git-%s '", service);
    for (const char *at = courier->url.path; *at; at++)
        buf_printf(&remote_command, strchr("'!", *at) ? "'\\%c'" : "%c", *at);
    buf_putc(&remote_command, '\'');
    strings_add_owned(argv, buf_take(&remote_command));
}

/* An earlier sandbox may have been able to write a local remote. So its hooks and config are never
 * given more than that repository. */
static ProgramSpec spec_for(const Courier *courier, List argv, List env) {
    const bool local = courier->url.scheme == GIT_SCHEME_LOCAL;
    return (ProgramSpec){argv, env, .confined = local, .pushes = courier->push,
                         .repository = local ? courier->url.path : NULL};
}

bool service_start(Courier *courier, bool version_2, Error *error) {
    const char *service = courier->push ? "receive-pack" : "upload-pack";
    SCOPED(Strings) argv = {0};
    int up[2], down[2];
    if (pipe2(up, O_CLOEXEC) < 0 || pipe2(down, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int in = up[0];
    AUTO_CLOSE int out = down[1];
    courier->to = up[1];
    courier->from = down[0];
    if (courier->url.scheme == GIT_SCHEME_SSH)
        ssh_argv(courier, service, version_2, &argv);
    else
        strings_add_all(&argv, LIST("git", service, courier->url.path));
    List env = LIST(version_2 ? "GIT_PROTOCOL=version=2" : NULL);
    const ProgramSpec spec = spec_for(courier, strings_list(&argv), env);
    courier->service = courier_start(courier, &spec, in, out, error);
    return courier->service > 0;
}

char *service_default_branch(const Courier *courier) {
    const char *url =
        courier->url.scheme == GIT_SCHEME_LOCAL ? courier->url.path : courier->url_text;
    const ProgramSpec spec =
        spec_for(courier, LIST("git", "ls-remote", "--symref", "--", url, "HEAD"), NULL);
    SCOPED(Buf) out = {0};
    if (!courier_run(courier, &spec, &out))
        return NULL;
    /* The pattern also finds refs that only end in HEAD, but the real one comes first. */
    const char *text = buf_text(&out), *tab = strchrnul(text, '\t');
    if (!starts_with(tab, "\tHEAD\n"))
        return xstrdup("");
    return starts_with(text, SYMBOLIC)
               ? str_dup((Str){text + strlen(SYMBOLIC), (size_t)(tab - text) - strlen(SYMBOLIC)})
               : NULL;
}
