#include "protocol/policy/diagnosis.h"

#include "protocol/policy/complaint.h"

#include <signal.h>

#define MAX_NOTES 3
#define MAX_LINE_BYTES (2 * KIB)
#define STATUS_NOT_EXECUTABLE 126

/* clang-format off */
static const List read_only = LIST("read-only file system", "EROFS");
static const List busy = LIST("resource busy", "EBUSY");
static const List denied = LIST("permission denied", "EACCES", "AccessDeniedException");
static const List not_permitted = LIST("operation not permitted", "EPERM");
static const List missing = LIST(
    "no such file", "ENOENT", ": not found", "cannot find module", "does not exist", "can't cd",
    "cannot open", "can't open", "directory nonexistent", "NoSuchFileException",
    "does not appear to be a git repository");
static const List writing = LIST(
    "creat", "touch", "mkdir", "writ", "tee:", "cannot move", "cannot remove", "failed to open");
static const List no_space = LIST("no space left on device", "ENOSPC");
static const List offline = LIST(
    "could not resolve host", "couldn't resolve host", "failure in name resolution",
    "temporary failure resolving", "unable to resolve host", "name or service not known",
    "EAI_AGAIN", "getaddrinfo ENOTFOUND", "network is unreachable", "ENETUNREACH", "no such host",
    "dial tcp: lookup", "UnknownHostException", "unknown host", "failed to lookup address",
    "ERR_INTERNET_DISCONNECTED", "ERR_NAME_NOT_RESOLVED");
static const List not_connected = LIST(
    "connection refused", "ECONNREFUSED", "couldn't connect to server",
    "could not connect to server");
static const List loopback = LIST("localhost", "127.0.0.", "::1", "0.0.0.0");
static const List database_ports = LIST("5432", "3306", "6379", "27017");
static const List refused_calls = LIST(
    "unshare", "mount", "chroot", "namespace", "nsenter", "bwrap", "perf_event", "bpf", "keyctl",
    "add_key", "ptrace", "userfaultfd", "socket", "listen", "dmesg", "clone");
static const List needs_privilege = LIST(
    "must be superuser", "\"no new privileges\" flag", "effective uid is not 0",
    "must be owned by uid 0", "no usable sandbox", "SUID sandbox helper",
    "no permissions to creat", "access to performance monitoring");

/* What git says whichever program it signs with. It says the first of a repository that it cannot
 * write too, and then gives one of the other causes. */
static const List unsigned_object = LIST(
    "failed to write commit object", "unable to sign the tag", "gpg failed to sign",
    "gpg.ssh.defaultKeyCommand");
static const List unwritten_object = LIST(
    "no space left on device", "disk quota exceeded", "insufficient permission for adding",
    "unable to create temporary file", "unable to write", "NUL byte");

static const struct {
    List signs;
    const char *what;
} services[] = {
    {LIST("docker daemon", "docker.sock", "podman.sock", "containerd.sock"),
     "a container engine's socket"},
    {LIST("your authentication agent", "error connecting to agent", "SSH_AUTH_SOCK",
          "permission denied (publickey"), "the user's ssh agent and keys"},
    {LIST("no gpg-agent running"), "the user's signing keys"},
    {LIST("failed to connect to bus", "not been booted with systemd"), "systemd and D-Bus"},
    {LIST("cannot open display", "can't open display", "missing X server"), "the user's display"},
};

/* Every sandbox shows these, or has its own. */
static const List always_there = LIST(
    "/usr", "/bin", "/sbin", "/lib", "/lib64", "/proc", "/dev/fd", "/dev/pts", "/dev/tty");
/* clang-format on */

static bool is_shown(const FailedProgram *failed, const char *path) {
    return (*failed->ctx->workspace && path_within(path, failed->ctx->workspace)) ||
           path_within_any(path, failed->granted) || path_within_any(path, always_there);
}

static Presence look(const FailedProgram *failed, const char *path) {
    return failed->look(failed->context, path);
}

static bool says(const FailedProgram *failed, List signs) {
    LIST_EACH (refusal, failed->refusals)
        if (complaint_has(refusal, signs))
            return true;
    return false;
}

/* A shell says only "PATH: reason" of a redirection that fails. */
static bool was_writing(const FailedProgram *failed, const char *line, const char *path) {
    if (complaint_has(line, writing))
        return true;
    for (const char *at = failed->command; (at = strchr(at, '>'));) {
        at += strspn(at, "> \"'");
        AUTO_FREE char *target = str_dup((Str){at, strcspn(at, " \"';&|)\n")});
        if (*target && streq(path_name(target), path_name(path)))
            return true;
    }
    return false;
}

static char *protected_file(const FailedProgram *failed, const char *line, const char *path) {
    const bool in_use = complaint_has(line, busy);
    const bool changed =
        in_use || complaint_has(line, read_only) || was_writing(failed, line, path);
    const char *limit = protections_check(failed->protections, path, changed, in_use);
    /* A protected file that the workspace lacks is simply missing. */
    if (!limit || (complaint_has(line, missing) && is_shown(failed, path)))
        return NULL;
    /* A new repository or worktree elsewhere wants only a grant. */
    if (streq(path_name(path), ".git") && !is_shown(failed, path))
        return NULL;
    return xprintf("The sandbox protects %s: %s. %s", path, limit,
                   strstr(limit, "permissions.protect") ? "The user can take it off that list."
                   : starts_with(path_name(path), ".env")
                       ? "The user can set permissions.allowEnvFiles."
                       : "No setting lifts that, so ask the user to do this step.");
}

/* For the end of a note. */
#define OR_ASK(failed, access)                                                                     \
    (*(failed)->command ? " Or repeat the command with that folder in \"" access                   \
                          "\", to ask the user."                                                   \
                        : "")

static char *not_writable(const FailedProgram *failed, const char *path) {
    if (path && *failed->ctx->workspace && path_within(path, failed->ctx->workspace))
        return xprintf("The sandbox keeps %s read-only for this command, although it is in the "
                       "workspace. Ask the user to do this step.",
                       path);
    if (path && path_within(path, failed->ctx->home))
        return xprintf("%s is in the user's real home, which the sandbox cannot write. Use the "
                       "workspace or /tmp, or the user can add its folder to %s.write.%s",
                       path, failed->setting, OR_ASK(failed, "write"));
    return xprintf("The sandbox cannot write %s. Use the workspace or /tmp, or the user can add "
                   "the folder to %s.write.%s",
                   path ?: "there", failed->setting, OR_ASK(failed, "write"));
}

static char *not_shown(const FailedProgram *failed, const char *path) {
    return xprintf(
        "%s exists, but the sandbox does not show it%s. The user can add it to %s.read.%s", path,
        path_within(path, "/tmp") ? ", and has a /tmp of its own" : "", failed->setting,
        OR_ASK(failed, "read"));
}

/* Without namespaces, a path outside the grants is refused. With them it is absent. */
static char *outside_grants(const FailedProgram *failed, const char *line, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    const bool refused = complaint_has(line, denied);
    if (is_shown(failed, path) || (refused && failed->status == STATUS_NOT_EXECUTABLE))
        return NULL;
    const Presence presence = look(failed, path);
    /* Only the making of a file that does not exist can be refused. */
    const bool wrote = was_writing(failed, line, path) || (refused && presence == PRESENCE_NONE);
    const Presence around = wrote ? look(failed, parent) : PRESENCE_NONE;
    const bool temporary = list_has(LIST("/tmp", "/dev/shm"), parent);
    if (refused && temporary && presence == PRESENCE_NONE)
        return xprintf(
            "Without namespaces the sandbox cannot write %s. Use $TMPDIR, or see `postern "
            "doctor`.",
            parent);
    if (!temporary && !streq(parent, "/") &&
        (refused ? around == PRESENCE_OWN : around != PRESENCE_NONE))
        return not_writable(failed, path);
    const bool usable = presence == PRESENCE_OWN || (presence == PRESENCE_PUBLIC && !wrote);
    return usable ? not_shown(failed, path) : NULL;
}

static char *about_file(const FailedProgram *failed, const char *line) {
    /* The monitor has told the cause. */
    if (says(failed, LIST(" may not be changed", "refused a write", "Postern did not let")) &&
        complaint_has(line, LIST("permission denied")))
        return NULL;
    const bool refused = complaint_has(line, read_only);
    const bool unreached = complaint_has(line, missing) || complaint_has(line, denied);
    if (!refused && !unreached && !complaint_has(line, busy) && !complaint_has(line, not_permitted))
        return NULL;
    if (complaint_has(line, LIST("/proc/", "adjust OOM score"))) /* gdb and Chromium go on */
        return NULL;
    AUTO_FREE char *path = complaint_path(line, failed->cwd, failed->ctx->home);
    char *note = path ? protected_file(failed, line, path) : NULL;
    if (note || refused)
        return note ?: not_writable(failed, path);
    if (complaint_has(line, busy) && complaint_has(line, LIST("move", "renam", "rmdir")) &&
        (!path || is_shown(failed, path)))
        return xstrdup(
            "The sandbox masks secret files such as .env, and a folder above one cannot be renamed "
            "or removed. If that folder has one, ask the user to do this step.");
    return path && unreached ? outside_grants(failed, line, path) : NULL;
}

static char *about_service(const FailedProgram *failed, const char *line) {
    for (size_t i = 0; i < COUNT(services); i++)
        if (complaint_has(line, services[i].signs))
            return *failed->command
                       ? xprintf(
                             "The sandbox keeps out %s. Repeat the command with \"outside\": true, "
                             "or `postern exec --outside`, to ask the user.",
                             services[i].what)
                       : xprintf(
                             "The sandbox keeps out %s. Only setting %s to false would lift that.",
                             services[i].what, failed->setting);
    return NULL;
}

/* It goes by the whole output, whose single lines would blame a missing file or program. */
static char *about_signing(const FailedProgram *failed) {
    AUTO_FREE char *output = str_dup(failed->output);
    for (size_t i = 0; i < failed->output.len; i++)
        output[i] = (char)(output[i] ?: ' ');
    if (!complaint_has(output, unsigned_object) || complaint_has(output, unwritten_object))
        return NULL;
    return xprintf("Git could not sign, as commit.gpgSign, tag.gpgSign or an option tells it to: "
                   "the sandbox keeps out the user's signing keys. %sIf the user accepts it "
                   "unsigned, add --no-gpg-sign, or --no-sign for a tag.",
                   *failed->command ? "For a signature, repeat the command with \"outside\": true, "
                                      "or `postern exec --outside`, to ask the user. "
                                    : "");
}

static char *about_network(const FailedProgram *failed, const char *line) {
    if (failed->sandbox->network || says(failed, LIST("sandbox.network", "refused a connection")))
        return NULL;
    const bool unconnected = complaint_has(line, not_connected);
    if (unconnected && complaint_has(line, loopback) && complaint_has(line, database_ports))
        return xprintf("The sandbox has a loopback of its own. If that server runs outside it, the "
                       "user can list its address and port in %s.network.",
                       failed->setting);
    if (unconnected && !failed->sandbox->offline && !complaint_has(line, loopback) &&
        complaint_has(line, LIST("127.78.", "connect to host")))
        return xprintf("Postern asks about a host only on the web's ports, or through its proxy. "
                       "The user can list this one and its port in %s.network.",
                       failed->setting);
    const bool no_route =
        unconnected && strcasestr(line, "failed to connect to") && !complaint_has(line, loopback);
    if (!no_route && !complaint_has(line, offline))
        return NULL;
    return xprintf("The sandbox %s. The user can list the host in %s.network.",
                   failed->sandbox->hosts.count ? "reaches only listed hosts" : "has no network",
                   failed->setting);
}

static char *about_space(const FailedProgram *failed, const char *line) {
    if (!complaint_has(line, no_space) || says(failed, LIST("nearly full", "homeBytes")) ||
        complaint_has(line, LIST("/dev/full", "watch")) || strstr(failed->command, "/dev/full"))
        return NULL;
    const List places = LIST("/tmp", "/dev/shm");
    AUTO_FREE char *path = complaint_path(line, failed->cwd, failed->ctx->home);
    if (path && (is_shown(failed, path) || !path_within_any(path, places)))
        return NULL;
    return xprintf("%s Remove files there, or the user can raise %s.tmpBytes.",
                   path ? "The sandbox's /tmp or /dev/shm is full."
                        : "The sandbox's /tmp or /dev/shm may be full.",
                   failed->setting);
}

static char *refused_call(const FailedProgram *failed) {
    return xprintf(
        "The sandbox refuses mounts, new namespaces, gaining privileges, tracing what is "
        "not its own and 32-bit programs; a browser needs --no-sandbox. Only setting %s "
        "to false would lift that.",
        failed->setting);
}

static char *about_call(const FailedProgram *failed, const char *line) {
    return complaint_has(line, needs_privilege) ||
                   (complaint_has(line, not_permitted) && complaint_has(line, refused_calls))
               ? refused_call(failed)
               : NULL;
}

static void add_visible(Strings *notes, char *note) {
    SCOPED(Buf) visible = {0};
    buf_put_visible(&visible, str(note));
    strings_add(notes, buf_text(&visible));
    free(note);
}

void diagnose(const FailedProgram *failed, Strings *notes) {
    /* The first that knows a line explains it. */
    static char *(*const kinds[])(const FailedProgram *, const char *) = {
        about_service, about_space, about_network, about_call, about_file};
    bool told[COUNT(kinds)] = {false};
    if (!failed->sandbox->enabled || failed->status == 0)
        return;
    char *signing = about_signing(failed);
    for (size_t i = 0; signing && i < COUNT(kinds); i++)
        told[i] = kinds[i] == about_service || kinds[i] == about_file;
    if (signing)
        add_visible(notes, signing);
    for (Str rest = failed->output; rest.len && notes->count < MAX_NOTES;) {
        const char *end = memchr(rest.data, '\n', rest.len);
        const size_t length = end ? (size_t)(end - rest.data) + 1 : rest.len;
        AUTO_FREE char *line = str_dup(str_head((Str){rest.data, length - !!end}, MAX_LINE_BYTES));
        rest = (Str){rest.data + length, rest.len - length};
        for (size_t i = 0; i < COUNT(kinds); i++) {
            AUTO_FREE char *note = kinds[i](failed, line);
            if (!note)
                continue;
            if (!told[i])
                add_visible(notes, steal(&note));
            told[i] = true;
            break;
        }
    }
    if (!notes->count && failed->status == 128 + SIGSYS)
        add_visible(notes, refused_call(failed));
}
