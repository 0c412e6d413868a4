/* Reaching a remote through a program: the user's ssh, or git's own service on a local path. */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"

#include <fcntl.h>
#include <stdio.h>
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

/* Fetches one commit, and none of its files where the server can filter. */
char *service_copy_head(const Courier *courier, const char *url) {
    char scratch[] = P_tmpdir "/postern-git-XXXXXX";
    SCOPED(Buf) unused = {0};
    if (courier_is_exposed(courier, P_tmpdir) || !mkdtemp(scratch))
        return NULL;
    const ProgramSpec clone = {LIST("git", "clone", "-q", "--bare", "--template=", "--depth=1",
                                    "--filter=blob:none", "--", url, scratch)};
    if (courier_run(courier, &clone, &unused))
        return xstrdup(scratch);
    folder_remove(scratch);
    return NULL;
}

/* No listing shows a HEAD whose branch has yet to be made, but a clone is told of it. An older
 * server does not tell even that, so the usual names count too. */
static bool ask_unborn_branch(const Courier *courier, Strings *defaults) {
    const bool local = courier->url.scheme == GIT_SCHEME_LOCAL;
    AUTO_FREE char *copy = local ? NULL : service_copy_head(courier, courier->url_text);
    SCOPED(Buf) out = {0};
    if (!local && !copy)
        return false;
    const ProgramSpec spec = spec_for(
        courier, LIST("git", "-C", copy ?: courier->url.path, "symbolic-ref", "HEAD"), NULL);
    const bool told = courier_run(courier, &spec, &out);
    if (copy)
        folder_remove(copy);
    strings_add_owned(defaults, str_dup((Str){buf_text(&out), strcspn(buf_text(&out), "\n")}));
    strings_add_all(defaults, LIST("refs/heads/main", "refs/heads/master"));
    return told;
}

bool service_ask_branches(const Courier *courier, List refs, Strings *defaults, Strings *aliases) {
    const char *url =
        courier->url.scheme == GIT_SCHEME_LOCAL ? courier->url.path : courier->url_text;
    SCOPED(Strings) argv = {0};
    SCOPED(Buf) out = {0};
    bool has_head = false;
    strings_add_all(&argv, LIST("git", "ls-remote", "--symref", "--", url, "HEAD"));
    strings_add_all(&argv, refs);
    const ProgramSpec spec = spec_for(courier, strings_list(&argv), NULL);
    if (!courier_run(courier, &spec, &out))
        return false;
    /* Each line is "ID\tNAME" or "ref: TARGET\tNAME". */
    for (char *rest = out.data, *name; (name = strsep(&rest, "\n"));) {
        const char *value = strsep(&name, "\t");
        const bool is_head = name && streq(name, "HEAD");
        has_head |= is_head;
        if (name && starts_with(value, SYMBOLIC))
            strings_add(is_head ? defaults : aliases, is_head ? value + strlen(SYMBOLIC) : name);
    }
    return has_head ? defaults->count > 0 : ask_unborn_branch(courier, defaults);
}
