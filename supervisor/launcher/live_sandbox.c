/* A sandbox from its building to its end, and keeping it as protected as a new one would be. */
#include "supervisor/launcher/launcher.h"

#include "protocol/base/log.h"
#include "protocol/config/hosts.h"
#include "supervisor/launcher/enforce/helper.h"
#include "supervisor/launcher/enforce/kept_plan.h"
#include "supervisor/launcher/enforce/mounts.h"
#include "supervisor/launcher/enforce/probe.h"
#include "supervisor/launcher/enforce/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A file may go between the plan and the mount. */
#define MAX_COVER_TRIES 3
#define CONNECT_WAIT_MS 200

Launcher launcher;

typedef enum Refresh {
    REFRESH_DONE,
    REFRESH_FAILED,  /* no plan can be made now */
    REFRESH_REBUILD, /* from `newest` */
} Refresh;

LiveSandbox *live_sandbox_find(uint64_t id) {
    LiveSandbox *live;
    TAILQ_FOREACH (live, &launcher.sandboxes, entry)
        if (id && live->id == id)
            break;
    return live;
}

static void replace_plan(Planned **held, Planned *planned) {
    planned_keep(planned);
    planned_drop(*held);
    *held = planned;
}

static void live_sandbox_free(LiveSandbox *live) {
    link_free(live->link);
    mount_keeper_end(&live->keeper);
    if (live->quota_due)
        event_free(live->quota_due);
    quota_close(&live->sandbox.quota);
    close_fd(&live->sandbox.run_socket);
    sandbox_clear(&live->sandbox);
    planned_drop(live->built);
    planned_drop(live->baseline);
    planned_drop(live->covered);
    planned_drop(live->newest);
    strings_clear(&live->set_aside);
    free(live);
}

/* Without namespaces, a sandbox's processes fall to the launcher when their keeper dies. */
static void end_strays(void) {
    VEC(pid_t) spared = {0};
    const LiveSandbox *live;
    TAILQ_FOREACH (live, &launcher.sandboxes, entry)
        vec_push(&spared, live->init.pid);
    descendants_end(spared.data, spared.count);
    vec_clear(&spared);
}

void live_sandbox_end(LiveSandbox *live, const char *problem) {
    const pid_t pid = live->init.pid;
    TAILQ_REMOVE(&launcher.sandboxes, live, entry);
    live_monitor_close(live);
    overlays_close(&live->overlays);
    sandbox_init_kill(&live->init);
    if (live->sandbox.kind == SANDBOX_NAMESPACES)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    else
        end_strays();
    programs_lose(live, problem);
    if (live->id)
        link_send(launcher.supervisor, sandbox_ended, .sandbox_id = live->id);
    live_sandbox_free(live);
    if (launcher.leaving && TAILQ_EMPTY(&launcher.sandboxes))
        event_base_loopbreak(loop());
}

static void on_init_closed(void *live, const char *fault) {
    live_sandbox_end(live, fault ?: "the sandbox's first process was killed");
}

static void on_quota_due(evutil_socket_t timer UNUSED, short what UNUSED, void *context) {
    LiveSandbox *live = context;
    if (TAILQ_EMPTY(&live->programs))
        event_del(live->quota_due);
    else
        quota_watch(&live->sandbox.quota);
}

static bool start_init(LiveSandbox *live, SandboxKind kind, const LaunchSpec *first, Error *error) {
    return sandbox_prepare(&live->sandbox, kind, error) &&
           sandbox_init_start(&live->init, &live->sandbox, first, launcher.supervisor, error);
}

static bool start_best_kind(LiveSandbox *live, const LaunchSpec *first, Error *error) {
    if (start_init(live, first->sandbox ? SANDBOX_NAMESPACES : SANDBOX_OPEN, first, error))
        return true;
    /* A run that has had namespaces does not go on without them. */
    if (error->code != ERROR_REFUSED || launcher.tmp.folder >= 0)
        return false;
    const Error cause = *error;
    if (first->agent && !first->outer_sandbox)
        return error_set(error,
                         "an agent's sandbox needs namespaces: %s. To fix it, " NAMESPACES_FIX
                         "; see `postern doctor`. In a disposable container, use --outer-sandbox",
                         cause.text);
    if (!start_init(live, SANDBOX_LANDLOCK, first, error))
        return false;
    strings_add_owned(&live->sandbox.losses, xprintf("no namespaces: %s", cause.text));
    return true;
}

static LiveSandbox *live_sandbox_new(Planned *planned, const LaunchSpec *first, Error *error) {
    LiveSandbox *live = NEW(LiveSandbox);
    *live = (LiveSandbox){
        .id = first->sandbox_id,
        .built = planned_keep(planned),
        .baseline = planned_keep(planned),
        .covered = planned_keep(planned),
        .newest = planned_keep(planned),
        .sandbox = {.plan = &planned->plan,
                    .user = launcher.user,
                    .shared_tmp = &launcher.tmp,
                    .run_socket =
                        first->agent || first->tools
                            ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
                            : -1},
        .init = SANDBOX_INIT_NONE};
    TAILQ_INIT(&live->programs);
    quota_open(&live->sandbox.quota, &planned->launch);
    if (!start_best_kind(live, first, error)) {
        kept_plan_forget(&planned->launch);
        if (live->id) /* it may have sent egress listeners */
            link_send(launcher.supervisor, sandbox_ended, .sandbox_id = live->id);
        live_sandbox_free(live);
        return NULL;
    }
    live->link = link_new(steal_fd(&live->init.link), ROLE_LAUNCHER, ROLE_INIT,
                          &(LinkHandler){live_monitor_take, on_init_closed, live});
    live_monitor_open(live);
    if (live->sandbox.quota.timer >= 0)
        live->quota_due = must(
            event_new(loop(), live->sandbox.quota.timer, EV_READ | EV_PERSIST, on_quota_due, live));
    TAILQ_INSERT_TAIL(&launcher.sandboxes, live, entry);
    return live;
}

static void sweep_by(LiveSandbox *live, const Planned *planned) {
    Error error;
    if (planner_sweep(planned, &live->set_aside, &error))
        return;
    log_line("%s", error.text);
    live->problem = error;
}

/* The newest plan takes whatever it found for the user's own, so the baseline is asked too. */
void live_sandbox_sweep(LiveSandbox *live) {
    const LaunchSpec *launch = &live->built->launch;
    /* Not for a server: over its long life the user makes such files too. */
    if (!launch->command || launch->read_only)
        return;
    sweep_by(live, live->baseline);
    if (live->newest != live->baseline)
        sweep_by(live, live->newest);
}

/* Whether its mounts and Landlock rules, which cannot be taken back, allow more than the plan. */
static bool is_too_wide(const LiveSandbox *live) {
    const Plan *plan = &live->newest->plan;
    LIST_EACH (path, strings_list(&live->built->plan.write))
        if (!plan_writable(plan, path))
            return true;
    return live->sandbox.kind == SANDBOX_LANDLOCK && plan->own_shown;
}

typedef struct Cover {
    const Plan *plan;
    MountUpdate update;
} Cover;

static bool cover_task(const void *context, Buf *reply UNUSED, Error *error) {
    const Cover *cover = context;
    return mounts_update(cover->plan, cover->update, error);
}

static bool cover_by(const LiveSandbox *live, const Plan *plan, MountUpdate update, Error *error) {
    return live->keeper.pid
               ? mount_keeper_update(&live->keeper, plan, update, error)
               : helper_run_inside(live->init.mounts, cover_task, &(Cover){plan, update}, error);
}

static bool cover(const LiveSandbox *live, Error *error) {
    const bool same = str_equal(buf_str(&live->newest->shape), buf_str(&live->covered->shape));
    return cover_by(live, &live->newest->plan, same ? UPDATE_MISSING : UPDATE_PINS_TOO, error);
}

/* The sandbox's /tmp can hold the way to a folder, and a mount goes when its folder is replaced. */
static bool shows_same_folders(const LiveSandbox *live, Error *error) {
    bool same = true;
    reach_as_caller(&live->built->launch);
    LIST_EACH (path, strings_list(&live->built->plan.write)) {
        struct stat outside, inside;
        if (lstat(path, &outside) < 0 ||
            fstatat(live->init.root, path + 1, &inside, AT_SYMLINK_NOFOLLOW) < 0 ||
            outside.st_dev != inside.st_dev || outside.st_ino != inside.st_ino)
            same = error_set(error, "%s was replaced", path);
    }
    reach_as_launcher();
    return same;
}

static bool is_as_built(const LiveSandbox *live) {
    return str_equal(buf_str(&live->newest->shape), buf_str(&live->built->shape)) &&
           str_equal(buf_str(&live->newest->frame), buf_str(&live->built->frame));
}

static Refresh plan_again(LiveSandbox *live, const LaunchSpec *common, bool idle, Error *error) {
    for (int tries = 0; tries < MAX_COVER_TRIES; tries++) {
        if (!idle)
            live_sandbox_sweep(live);
        AUTO(Planned) *planned = planned_new(common, error);
        if (!planned)
            return REFRESH_FAILED;
        replace_plan(&live->newest, planned);
        error_set(error, "its sandbox allowed more than it now may");
        if (idle ? !is_as_built(live) : is_too_wide(live))
            break;
        if (live->sandbox.kind != SANDBOX_NAMESPACES ||
            (shows_same_folders(live, error) && cover(live, error))) {
            replace_plan(&live->covered, planned);
            return REFRESH_DONE;
        }
    }
    return REFRESH_REBUILD;
}

static Refresh refresh(LiveSandbox *live, const LaunchSpec *common, Error *error) {
    const bool idle = TAILQ_EMPTY(&live->programs);
    const Refresh outcome = live->covered != live->newest ||
                                    !planned_is_for(live->newest, common) ||
                                    !planned_is_current(live->newest)
                                ? plan_again(live, common, idle, error)
                            : idle && !is_as_built(live) ? REFRESH_REBUILD
                                                         : REFRESH_DONE;
    if (idle)
        replace_plan(&live->baseline, live->newest);
    return outcome;
}

static Refresh refresh_in_use(LiveSandbox *live, Error *error) {
    AUTO(Planned) *planned = planned_keep(live->newest);
    LaunchSpec launch = planned->launch;
    secret_feed_describe(&launch);
    return refresh(live, &launch, error);
}

void live_sandbox_patrol(LiveSandbox *live) {
    Error error;
    if (refresh_in_use(live, &error) == REFRESH_REBUILD)
        live_sandbox_end(live, error.text);
}

static bool needs_masks_now(const LiveSandbox *live) {
    return !TAILQ_EMPTY(&live->programs) && live->sandbox.kind == SANDBOX_NAMESPACES;
}

void live_sandbox_mask_at_once(const LiveSandbox *live) {
    LaunchSpec launch = live->newest->launch;
    Plan plan = live->newest->plan;
    SCOPED(Strings) paths = {0};
    SCOPED(Strings) shapes = {0};
    if (!needs_masks_now(live))
        return;
    secret_feed_describe(&launch);
    LIST_EACH (path, launch.secrets) {
        if (!plan_shows(&plan, path) || path_within(launch.workspace, path))
            continue;
        strings_add(&paths, path);
        strings_add(&shapes, "0");
    }
    plan.hidden = paths;
    plan.mask_shapes = shapes;
    if (paths.count)
        cover_by(live, &plan, UPDATE_MASKS, IGNORE_ERROR);
}

void live_sandbox_mask_secrets(LiveSandbox *live) {
    Error error;
    if (!needs_masks_now(live) || refresh_in_use(live, &error) == REFRESH_DONE)
        return;
    error_prefix(&error, "its secrets could not be kept masked");
    live_sandbox_end(live, error.text);
}

/* What all the commands of a shared sandbox have in common. */
static LaunchSpec common_part(const LaunchSpec *launch, List shell) {
    LaunchSpec common = *launch;
    common.argv = shell;
    common.cwd = launch->workspace;
    common.agent_rules = common.approved = common.evidence = NULL;
    common.proxy_address = common.call_id = common.run = NULL;
    common.id = common.umask = common.rows = common.columns = 0;
    common.background = common.terminal = common.needs_masks = false;
    return common;
}

/* The user may have installed packages since the last command. */
static void refresh_caches(LiveSandbox *live) {
    if (live->sandbox.kind == SANDBOX_NAMESPACES)
        overlays_forget(&live->overlays, &live->built->plan, live->init.mounts);
}

LiveSandbox *live_sandbox_get(const LaunchSpec *launch, Error *error) {
    List shell = LIST(launch->argv[0]);
    LaunchSpec common = launch->sandbox_id ? common_part(launch, shell) : *launch;
    secret_feed_describe(&common);
    LiveSandbox *live = live_sandbox_find(launch->sandbox_id);
    AUTO(Planned) *planned = NULL;
    if (live) {
        *error = (Error){0};
        const Refresh outcome = refresh(live, &common, error);
        if (outcome == REFRESH_DONE)
            refresh_caches(live);
        if (outcome != REFRESH_REBUILD)
            return outcome == REFRESH_DONE ? live : NULL;
        if (TAILQ_EMPTY(&live->programs)) /* or the plan may know files that are now set aside */
            planned = planned_keep(live->newest);
        live_sandbox_end(live, error->text);
    }
    if (!live)
        planned = planned_recall(&common);
    planned = planned ?: planned_new(&common, error);
    return planned ? live_sandbox_new(planned, launch, error) : NULL;
}

static int open_tcp(int family) {
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool connect_soon(int fd, const Address *address, socklen_t size) {
    if (connect(fd, &address->any, size) == 0)
        return true;
    int problem = errno == EINPROGRESS ? ETIMEDOUT : errno;
    if (problem == ETIMEDOUT && poll(&(struct pollfd){fd, POLLOUT, 0}, 1, CONNECT_WAIT_MS) == 1)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof(problem)});
    errno = problem;
    return !problem;
}

int live_sandbox_connect(const LiveSandbox *live, uint16_t port, Error *error) {
    if (live->sandbox.kind != SANDBOX_NAMESPACES || live->built->launch.network) {
        error_set(error, "this run's commands have no loopback of their own: what they listen on "
                         "is on the machine's already");
        return -1;
    }
    LIST_EACH (name, LIST("[::1]", "127.0.0.1")) {
        Host host;
        Address address;
        host_parse(&host, str(name));
        host.port = port;
        const socklen_t size = host_to_address(&host, &address);
        AUTO_CLOSE int fd =
            helper_open_inside(live->init.network, open_tcp, address.any.sa_family, error);
        if (fd >= 0 && connect_soon(fd, &address, size))
            return steal_fd(&fd);
        if (fd >= 0)
            error_errno(error, "cannot reach port %u in the run's sandbox", port);
    }
    return -1;
}
