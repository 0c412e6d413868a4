/*
 * postern-launcher runs one server, or all that one run starts, and outlives none of it.
 *
 *   launcher ─┬─ init ── the agent            its own network
 *             ├─ init ── commands and jobs    one loopback, one set of processes
 *             ├─ init ── inspections          everything read-only, and no socket
 *             └─ a helper, now and then       reads the user's files, or adds a mount
 *
 * The launcher stays outside. Each LiveSandbox has an init process, which starts the programs in
 * it, and each Program is one `launch` from the supervisor. All the sandboxes have one /tmp.
 * Each has a monitor too, which makes its changes to the workspace.
 *
 * A shared sandbox is kept between commands, so it is brought up to date before each one. If the
 * files that its plan rests on are unchanged, that is all. Otherwise it is planned again, and then
 * built anew if nothing runs in it, or else given the masks that it lacks. The reviewer's index
 * says which files are secret. When that changes, the same is done for each sandbox in use.
 * A new one starts from the last run's plan, if that passes the same check.
 */
#pragma once

#include "protocol/base/clock.h"
#include "supervisor/launcher/enforce/layers.h"
#include "supervisor/launcher/enforce/mount_keeper.h"
#include "supervisor/launcher/enforce/planner.h"
#include "supervisor/launcher/enforce/sandbox_init.h"

typedef struct Program Program;

typedef struct LiveSandbox {
    TAILQ_ENTRY(LiveSandbox) entry;
    uint64_t id;       /* the supervisor's; 0 if one program has it to itself */
    Planned *built;    /* what it was built by */
    Planned *baseline; /* from before its processes started, so nothing in it is their doing */
    Planned *covered;  /* the last one whose masks were all put in place */
    Planned *newest;
    Sandbox sandbox;
    SandboxInit init;
    Overlays overlays;
    MountKeeper keeper; /* a server's */
    Link *link;
    Link *monitor;           /* or NULL */
    bool reports_due;        /* until its monitor says that it has sent them all */
    struct event *quota_due; /* watched while it has programs */
    TAILQ_HEAD(, Program) programs;
    Strings set_aside; /* not yet reported */
    Error problem;     /* nor this, from a sweep */
} LiveSandbox;

typedef struct Launcher {
    Link *supervisor;
    char *user;
    SharedTmp tmp;
    TAILQ_HEAD(, LiveSandbox) sandboxes;
    bool leaving; /* it exits once its sandboxes have ended */
} Launcher;

extern Launcher launcher;

/* ---- In live_sandbox.c ---- */

LiveSandbox *live_sandbox_find(uint64_t id);
/* The sandbox for this launch, as the files now require it. */
LiveSandbox *live_sandbox_get(const LaunchSpec *launch, Error *error);
/* Sets aside the protected files that its processes have planted. */
void live_sandbox_sweep(LiveSandbox *live);
/* Does that, and covers what has appeared. For one in which only jobs run. May end it. */
void live_sandbox_patrol(LiveSandbox *live);
/* Both mask the secrets that have appeared, if anything runs in it. The first is quick, and leaves
 * links, pins and git to the second, which plans again and ends the sandbox if it fails. */
void live_sandbox_mask_at_once(const LiveSandbox *live);
void live_sandbox_mask_secrets(LiveSandbox *live);
/* Kills what runs in it, reports that with `problem`, and frees it. */
void live_sandbox_end(LiveSandbox *live, const char *problem);
/* A connection to a port on its loopback. */
int live_sandbox_connect(const LiveSandbox *live, uint16_t port, Error *error);

/* ---- In secret_feed.c ---- */

/* Takes a link to the reviewer. */
void secret_feed_attach(int link);
/* Waits for the index, and fills in `indexed` and `secrets`. They last until the next call, or the
 * next turn of the loop. */
void secret_feed_describe(LaunchSpec *launch);

/* ---- In live_monitor.c. Each does nothing for a sandbox that has no monitor. ---- */

/* Once the sandbox is built. */
void live_monitor_open(LiveSandbox *live);
void live_monitor_begin(const LiveSandbox *live, const LaunchSpec *launch);
/* A LinkHandler's `message`, for a sandbox's init process. */
bool live_monitor_take(void *live, Message *message);
/* Waits until it has settled what the sandbox did. */
void live_monitor_close(LiveSandbox *live);

/* ---- In launches.c ---- */

void program_start(LaunchSpec *launch);
/* Each ignores an id that is gone. */
void program_stop(uint64_t id);
void program_signal(const Message_launch_signal *signal);
/* What the init process says about a program. False for a fault. */
bool programs_take(void *live, Message *message);
/* Their processes are gone. */
void programs_lose(LiveSandbox *live, const char *problem);
/* The launcher is leaving: a server is stopped in order, and anything else at once. */
void programs_abandon(LiveSandbox *live);
