/* One connection, from the address that the sandbox asks for to its last words. */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"
#include "supervisor/git/wire/packet.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_SAID_BYTES (8 * KIB)

bool courier_record(Courier *courier, List refs, const char *refusal, Error *error) {
    const Strings *names = &courier->remote.names;
    if (!link_try_send(courier->supervisor,
                       MESSAGE_OF(git_record, .push = courier->push, .url = courier->address,
                                  .name = names->count ? names->data[0] : "", .refs = refs,
                                  .refusal = refusal),
                       error))
        return false;
    const Message *answer = link_wait(courier->supervisor, -1, error);
    if (answer && answer->type == MESSAGE_git_recorded && !answer->git_recorded.problem[0])
        return true;
    return error_set(error, "Postern cannot write its audit log (%s)",
                     answer && answer->type == MESSAGE_git_recorded ? answer->git_recorded.problem
                                                                    : "no answer");
}

static bool open_for(Courier *courier, uint64_t launch, Error *error) {
    link_send(courier->supervisor, git_caller, .launch = launch);
    Message *message = link_wait(courier->supervisor, -1, error);
    if (message && message->type == MESSAGE_git_refused)
        return error_set(error, "%s", message->git_refused.problem);
    if (!message || message->type != MESSAGE_git_open)
        return error_set(error, "its sandbox has ended");
    Message_git_open *open = &message->git_open;
    courier->top = xstrdup(open->top);
    courier->git_folder = xstrdup(open->git_folder);
    courier->home = xstrdup(open->home);
    courier->offline = open->offline;
    courier->umask = (mode_t)open->umask;
    courier->journal = steal_fd(&open->journal);
    strings_add_all(&courier->writable, open->writable);
    strings_add_all(&courier->agent_rules, open->agent_rules);
    buf_put(&courier->config, open->config);
    if (courier_is_exposed(courier, courier->home))
        return error_set(error, "your keys are not used for a sandbox that can write your home "
                                "folder, since it could change the programs that use them");
    courier_take_environment(courier, open->env);
    return courier_read_settings(courier, error);
}

static bool send_channel(Courier *courier, int from, int to) {
    return link_send(courier->gate, git_channel, courier->http != NULL, from, to) &&
           link_drain(courier->gate, -1, IGNORE_ERROR);
}

static int open_nowhere(void) {
    return open("/dev/null", O_WRONLY | O_CLOEXEC);
}

/* Once the gate has its pipes, a failure waits in `problem` for the end. */
static bool exchange(Courier *courier, bool posts, bool version_2, Str start, Error *error) {
    int up[2], down[2];
    if (pipe2(up, O_CLOEXEC) < 0 || pipe2(down, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int in = up[0];
    AUTO_CLOSE int out = down[1];
    if (send_channel(courier, down[0], up[1]))
        git_http_request(courier->http, version_2, start, posts ? in : -1, out, &courier->problem);
    return true;
}

static bool connect_remote(Courier *courier, const Message_git_connect *request, Error *error) {
    const GitRemote *remote = &courier->remote;
    const bool version_2 = request->version_2 && !request->push;
    courier->push = request->push;
    courier->url_text = request->push ? remote->push_url : remote->fetch_url;
    if (!courier->url_text)
        return error_set(error, "your repository has this URL only for %s",
                         request->push ? "fetching" : "pushing");
    if (!courier_may_reach(courier, courier->url_text, &courier->url, error))
        return false;
    courier->address = courier->url.scheme == GIT_SCHEME_SSH ? xstrdup(courier->url_text)
                                                             : git_url_address(&courier->url);
    if (!courier_record(courier, NULL, NULL, error))
        return false;
    if (courier->url.scheme == GIT_SCHEME_HTTP) {
        courier->http = git_http_new(courier);
        return exchange(courier, false, version_2, (Str){0}, error);
    }
    return service_start(courier, version_2, error) &&
           send_channel(courier, fcntl(courier->from, F_DUPFD_CLOEXEC, 0),
                        courier->push ? open_nowhere() : steal_fd(&courier->to));
}

static bool send_push(Courier *courier, const Message_git_push *request, Error *error) {
    SCOPED(Push) push = {0};
    SCOPED(Buf) start = {0};
    strings_add_all(&push.updates, request->updates);
    strings_add_all(&push.shallow, request->shallow);
    strings_add_all(&push.capabilities, request->capabilities);
    strings_add_all(&push.options, request->options);
    if (!push_is_valid(&push) || !push.updates.count || request->forced.len != push.updates.count)
        return error_set(error, "the push is malformed");
    if (!courier_decide_push(courier, &push, request->forced, error))
        return false;
    push_put(&start, &push);
    if (courier->http)
        return exchange(courier, true, false, buf_str(&start), error);
    if (!fd_write_all(courier->to, buf_str(&start), error))
        return error_set(error, "the remote hung up while the push waited; nothing was sent");
    return send_channel(courier, steal_fd(&courier->from), steal_fd(&courier->to));
}

/* What the repository's config says of logins is not heeded here, which may be the cause. */
static void explain_failure(const Courier *courier, Error *problem) {
    const Error cause = *problem;
    LIST_EACH (key, strings_list(&courier->repository.config.keys)) {
        if (!streq(key, "core.sshcommand") && !starts_with(key, "credential.") &&
            (!starts_with(key, "http.") || git_key_is_extra_header(key)))
            continue;
        error_set(problem,
                  "%s. Nothing outside the sandbox uses the repository's own %s: move it to your "
                  "global git config, under an includeIf for this folder",
                  cause.text, key);
        return;
    }
}

static void finish(Courier *courier, const char *gates_problem) {
    char said[MAX_SAID_BYTES + 1] = "";
    if (courier->to >= 0) /* a push that has nothing to do, or may not */
        fd_write_all(courier->to, str(PACKET_FLUSH), IGNORE_ERROR);
    close_fd(&courier->to);
    close_fd(&courier->from);
    if (courier->service && !courier_wait(courier->service) && !gates_problem[0])
        error_set(&courier->problem,
                  courier->url.scheme == GIT_SCHEME_SSH
                      ? "ssh to %s failed. It ran outside the sandbox with your keys, and with no "
                        "terminal to ask for a passphrase or about a new host"
                      : "git failed on %s, outside the sandbox",
                  courier->address);
    if (courier->problem.text[0])
        explain_failure(courier, &courier->problem);
    const char *problem = courier->problem.text[0] ? courier->problem.text : gates_problem;
    if (pread(courier->said, said, MAX_SAID_BYTES, 0) < 0)
        said[0] = '\0';
    link_send(courier->gate, git_end, .failed = problem[0], .said = said, .problem = problem);
}

static bool find(Courier *courier) {
    const Message *message = link_wait(courier->gate, -1, IGNORE_ERROR);
    Error error;
    if (!message || message->type != MESSAGE_git_find)
        return false;
    const bool found = open_for(courier, message->git_find.launch, &error) &&
                       courier_find_remote(courier, message->git_find.address, &error);
    link_send(courier->gate, git_found, .problem = found ? "" : error.text);
    return found;
}

void courier_serve(Courier *courier) {
    bool began = false, connected = false, pushed = false;
    if (!find(courier))
        return;
    for (const Message *message; (message = link_wait(courier->gate, -1, IGNORE_ERROR));) {
        Error error = {"the request is out of turn"};
        bool served = false;
        if (message->type == MESSAGE_git_close) {
            finish(courier, message->git_close.problem);
            return;
        }
        if (message->type == MESSAGE_git_connect && !began) {
            began = true;
            served = connected = connect_remote(courier, &message->git_connect, &error);
        } else if (message->type == MESSAGE_git_post && connected && courier->http &&
                   !courier->push) {
            served = exchange(courier, true, message->git_post.version_2, (Str){0}, &error);
        } else if (message->type == MESSAGE_git_push && connected && courier->push && !pushed) {
            pushed = true;
            served = send_push(courier, &message->git_push, &error);
        }
        if (!served)
            link_send(courier->gate, git_refused, .problem = error.text);
    }
}
