/* One connection, from the address that the sandbox asks for to its last words. */
#include "supervisor/git/keeper/keeper.h"

#include "protocol/base/file.h"
#include "supervisor/git/wire/packet.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_SAID_BYTES (8 * KIB)

bool keeper_record(Keeper *keeper, List refs, const char *refusal, Error *error) {
    const Strings *names = &keeper->remote.names;
    if (!link_try_send(keeper->supervisor,
                       MESSAGE_OF(git_record, .push = keeper->push, .url = keeper->address,
                                  .name = names->count ? names->data[0] : "", .refs = refs,
                                  .refusal = refusal),
                       error))
        return false;
    const Message *answer = link_wait(keeper->supervisor, -1, error);
    if (answer && answer->type == MESSAGE_git_recorded && !answer->git_recorded.problem[0])
        return true;
    return error_set(error, "Postern cannot write its audit log (%s)",
                     answer && answer->type == MESSAGE_git_recorded ? answer->git_recorded.problem
                                                                    : "no answer");
}

static bool open_for(Keeper *keeper, uint64_t launch, Error *error) {
    link_send(keeper->supervisor, git_caller, .launch = launch);
    Message *message = link_wait(keeper->supervisor, -1, error);
    if (message && message->type == MESSAGE_git_refused)
        return error_set(error, "%s", message->git_refused.problem);
    if (!message || message->type != MESSAGE_git_open)
        return error_set(error, "its sandbox has ended");
    Message_git_open *open = &message->git_open;
    keeper->top = xstrdup(open->top);
    keeper->git_folder = xstrdup(open->git_folder);
    keeper->home = xstrdup(open->home);
    keeper->offline = open->offline;
    keeper->umask = (mode_t)open->umask;
    keeper->journal = steal_fd(&open->journal);
    strings_add_all(&keeper->writable, open->writable);
    strings_add_all(&keeper->agent_rules, open->agent_rules);
    buf_put(&keeper->config, open->config);
    if (keeper_is_exposed(keeper, keeper->home))
        return error_set(error, "your keys are not used for a sandbox that can write your home "
                                "folder, since it could change the programs that use them");
    keeper_take_environment(keeper, open->env);
    return keeper_read_settings(keeper, error);
}

static bool send_channel(Keeper *keeper, int from, int to) {
    return link_send(keeper->gate, git_channel, keeper->http != NULL, from, to) &&
           link_drain(keeper->gate, -1, IGNORE_ERROR);
}

static int open_nowhere(void) {
    return open("/dev/null", O_WRONLY | O_CLOEXEC);
}

/* Once the gate has its pipes, a failure waits in `problem` for the end. */
static bool exchange(Keeper *keeper, bool posts, bool version_2, Str start, Error *error) {
    int up[2], down[2];
    if (pipe2(up, O_CLOEXEC) < 0 || pipe2(down, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int in = up[0];
    AUTO_CLOSE int out = down[1];
    if (send_channel(keeper, down[0], up[1]))
        git_http_request(keeper->http, version_2, start, posts ? in : -1, out, &keeper->problem);
    return true;
}

static bool connect_remote(Keeper *keeper, const Message_git_connect *request, Error *error) {
    const GitRemote *remote = &keeper->remote;
    const bool version_2 = request->version_2 && !request->push;
    keeper->push = request->push;
    keeper->url_text = request->push ? remote->push_url : remote->fetch_url;
    if (!keeper->url_text)
        return error_set(error, "your repository has this URL only for %s",
                         request->push ? "fetching" : "pushing");
    if (!keeper_may_reach(keeper, keeper->url_text, &keeper->url, error))
        return false;
    keeper->address = git_url_address(&keeper->url);
    if (!keeper_record(keeper, NULL, NULL, error))
        return false;
    if (keeper->url.scheme == GIT_SCHEME_HTTP) {
        keeper->http = git_http_new(keeper);
        return exchange(keeper, false, version_2, (Str){0}, error);
    }
    return service_start(keeper, version_2, error) &&
           send_channel(keeper, fcntl(keeper->from, F_DUPFD_CLOEXEC, 0),
                        keeper->push ? open_nowhere() : steal_fd(&keeper->to));
}

static bool send_push(Keeper *keeper, const Message_git_push *request, Error *error) {
    SCOPED(Push) push = {0};
    SCOPED(Buf) start = {0};
    strings_add_all(&push.updates, request->updates);
    strings_add_all(&push.shallow, request->shallow);
    strings_add_all(&push.capabilities, request->capabilities);
    strings_add_all(&push.options, request->options);
    if (!push_is_valid(&push) || !push.updates.count || request->forced.len != push.updates.count)
        return error_set(error, "the push is malformed");
    if (!keeper_decide_push(keeper, &push, request->forced, error))
        return false;
    push_put(&start, &push);
    if (keeper->http)
        return exchange(keeper, true, false, buf_str(&start), error);
    if (!fd_write_all(keeper->to, buf_str(&start), error))
        return error_set(error, "the remote hung up while the push waited; nothing was sent");
    return send_channel(keeper, steal_fd(&keeper->from), steal_fd(&keeper->to));
}

/* What the repository's config says of logins is not heeded here, which may be the cause. */
static void explain_failure(const Keeper *keeper, Error *problem) {
    const Error cause = *problem;
    LIST_EACH (key, strings_list(&keeper->repository.config.keys)) {
        if (!streq(key, "core.sshcommand") && !starts_with(key, "credential.") &&
            !starts_with(key, "http."))
            continue;
        error_set(problem,
                  "%s. Nothing outside the sandbox uses the repository's own %s: move it to your "
                  "global git config, under an includeIf for this folder",
                  cause.text, key);
        return;
    }
}

static void finish(Keeper *keeper, const char *gates_problem) {
    char said[MAX_SAID_BYTES + 1] = "";
    if (keeper->to >= 0) /* a push that has nothing to do, or may not */
        fd_write_all(keeper->to, str(PACKET_FLUSH), IGNORE_ERROR);
    close_fd(&keeper->to);
    close_fd(&keeper->from);
    if (keeper->service && !keeper_wait(keeper->service) && !gates_problem[0])
        error_set(&keeper->problem,
                  keeper->url.scheme == GIT_SCHEME_SSH
                      ? "ssh to %s failed. It ran outside the sandbox with your keys, and with no "
                        "terminal to ask for a passphrase or about a new host"
                      : "git failed on %s, outside the sandbox",
                  keeper->address);
    if (keeper->problem.text[0])
        explain_failure(keeper, &keeper->problem);
    const char *problem = keeper->problem.text[0] ? keeper->problem.text : gates_problem;
    if (pread(keeper->said, said, MAX_SAID_BYTES, 0) < 0)
        said[0] = '\0';
    link_send(keeper->gate, git_end, .failed = problem[0], .said = said, .problem = problem);
}

static bool find(Keeper *keeper) {
    const Message *message = link_wait(keeper->gate, -1, IGNORE_ERROR);
    Error error;
    if (!message || message->type != MESSAGE_git_find)
        return false;
    const bool found = open_for(keeper, message->git_find.launch, &error) &&
                       keeper_find_remote(keeper, message->git_find.address, &error);
    link_send(keeper->gate, git_found, .problem = found ? "" : error.text);
    return found;
}

void keeper_serve(Keeper *keeper) {
    bool began = false, connected = false, pushed = false;
    if (!find(keeper))
        return;
    for (const Message *message; (message = link_wait(keeper->gate, -1, IGNORE_ERROR));) {
        Error error = {"the request is out of turn"};
        bool served = false;
        if (message->type == MESSAGE_git_close) {
            finish(keeper, message->git_close.problem);
            return;
        }
        if (message->type == MESSAGE_git_connect && !began) {
            began = true;
            served = connected = connect_remote(keeper, &message->git_connect, &error);
        } else if (message->type == MESSAGE_git_post && connected && keeper->http &&
                   !keeper->push) {
            served = exchange(keeper, true, message->git_post.version_2, (Str){0}, &error);
        } else if (message->type == MESSAGE_git_push && connected && keeper->push && !pushed) {
            pushed = true;
            served = send_push(keeper, &message->git_push, &error);
        }
        if (!served)
            link_send(keeper->gate, git_refused, .problem = error.text);
    }
}
