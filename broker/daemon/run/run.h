/*
 * A run is one task of an agent's, and fixes which tools that task has. The sessions that name the
 * same run share it, and the last to close frees it. A named run can be resumed from its journal.
 *
 * Servers. A run admits the servers that are enabled when it begins, as a RunServer each. A reload
 * can switch one off, but adds none. A RunServer is not a process: that is an Upstream, which the
 * pool owns, and which may restart or serve other runs. run_poll() moves each RunServer along:
 *
 *     IDLE --> STARTING --> PINNING --> FROZEN --> JOINED
 *                ^  |          |
 *                |  v          |
 *               FAILED <-------+
 *
 * It starts when run_want() first needs it. The tools that it lists are held against their pins,
 * the definitions that were first seen or that a person has accepted since. Those that match are
 * frozen. It then joins, in its turn, and each frozen tool becomes a RunTool with a name that is
 * unique in the run.
 *
 * Tools. A frozen definition never changes. Arguments are checked against it, and a call is refused
 * if the live server now defines the tool otherwise.
 *
 * The view. Of the run's tools, the model sees those that the config of the moment exposes, and
 * those that a search has loaded. view_arrange() works that out anew after each join and reload.
 */
#pragma once

#include "broker/daemon/catalog/search.h"
#include "broker/daemon/upstream/pool.h"
#include "protocol/ipc/session_verb.h"

#define NAME_MAX_BYTES 50
#define INTENT_BYTES (2 * KIB)

typedef struct Name {
    char text[NAME_MAX_BYTES + 1];
} Name;

typedef struct RunServer RunServer;
typedef struct Run Run;

/* A page of MCP Apps that a tool of the run names. */
typedef struct App {
    RunServer *run_server;
    const char *own_uri;
    char uri[]; /* as the agent knows it */
} App;

/* A tool that the run was authorised for. It lasts as long as the run. */
typedef struct RunTool {
    RunServer *run_server;
    Tool *tool;
    Name name;
    const App *app; /* may be NULL */
    /* These follow the config of the moment. A direct tool that does not fit is a gateway one. */
    Exposure exposure;
    bool read_only, loaded;
    bool was_shown; /* under any config so far */
} RunTool;

typedef enum RunServerState {
    RUN_SERVER_IDLE, /* nothing has needed it yet */
    RUN_SERVER_STARTING,
    RUN_SERVER_FAILED,
    RUN_SERVER_PINNING,
    RUN_SERVER_FROZEN, /* and waiting for its turn to take names */
    RUN_SERVER_JOINED,
} RunServerState;

/* A server that the run admitted. */
struct RunServer {
    Run *run;
    char *name, *prefix, *identity;
    RunServerState state;

    Upstream *source; /* held while it starts */
    bool changed_era; /* and so took another `source` */
    uint64_t fresh_at, failed_starts, failed_ms;
    char *problem;
    const char *timed_out; /* the layer, or NULL */
    Catalog *listed;
    StoreWait *marker_read, *read;

    Catalog *frozen;
    Digest frozen_hash;
    Strings held; /* tools that differ from their pins */
    bool instructions_held;
    unsigned turn; /* from 1: the order of joining decides who keeps a contested name */
    VEC(RunTool) entries;
    bool has_apps;
};

typedef struct View {
    VEC(RunTool *) direct, gateway, loaded;
    VEC(RunTool *) for_apps; /* and not for the model */
    size_t deferred, overflow, held, room_to_load;
    bool commands;
    Digest fixed_hash, hash; /* without and with the loaded tools */
    SearchIndex *index;
} View;

struct Run {
    TAILQ_ENTRY(Run) entry;
    unsigned references;
    char *id;
    SessionVerb verb; /* of the session that opened it */
    Caller caller;
    bool journaled, ready;
    bool hosted, ci;    /* under `postern run`, and with --ci, where nothing restarts the clock */
    uint64_t max_ms;    /* a limit that no server's timeouts.run can lift */
    char *fixed_intent; /* from --intent, or NULL. Nothing that the agent says replaces it. */
    char *intent;       /* the prompt of the user's latest turn, redacted, or NULL */
    char *problem;      /* why it cannot be resumed */
    uint64_t started_wall_ms, opened_ms, calls;
    VEC(RunServer) servers; /* in the config's order; fixed once it is ready */
    unsigned turns;
    Map by_name;
    Map apps; /* by their `uri` */
    View view;
    StoreWait *read;
    Strings loaded_before; /* from the journal */
    Map links;             /* the server that each URI in a result came from */
    Map failures;          /* see call/backoff.c */
};

/* ---- run.c ---- */

Run *run_open(const Message_session_open *message, const Bindings *bindings, const Caller *caller);
/* NULL unless it is open. */
Run *run_find(const char *id);
/* For broker_record(). It points into `run`. */
RecordOrigin run_origin(const Run *run);
void run_close(Run *run);
/* The user has given the agent a new prompt. */
void run_begin_turn(Run *run, Str intent);
/* Starts the servers that could have a tool of this name, or all for NULL. */
void run_want(Run *run, const char *name);
void run_poll(Run *run, const Bindings *bindings);
/* Whether no server that could have this name, or none at all, is still on its way. */
bool run_settled(const Run *run, const char *name);
/* 0 once a listing should wait no longer for slow servers. Otherwise, when to ask again. */
uint64_t run_listing_wait_ms(const Run *run);
/* NULL unless it has joined, is still enabled, and is the same program. */
Upstream *run_server_upstream(const RunServer *run_server, const Bindings *bindings);
/* For journal.c and pins.c. */
void run_begin(Run *run, bool resumed);
void run_server_join(RunServer *run_server);
void run_server_fail(RunServer *run_server, const char *problem);
void run_server_clear(RunServer *run_server);

/* ---- names.c ---- */

/* The name that a tool gets unless another has it. */
Name name_usual(const char *prefix, const char *tool);
bool name_may_be_from(const char *name, const char *prefix);
bool prefixes_may_clash(const char *a, const char *b);
void names_assign(RunServer *run_server);

/* ---- apps.c ---- */

void apps_assign(RunServer *run_server);
/* A page calls a tool by its server's name for it. NULL unless just one server with pages has it.
 */
RunTool *apps_find_tool(const Run *run, const char *own_name);

/* ---- pins.c: holds `listed` against what was seen first, and makes `frozen` of it. ---- */

void pins_freeze(RunServer *run_server);

/* ---- definitions.c: records `listed`, unless the log has it from the last week. ---- */

void definitions_record(RunServer *run_server);

/* ---- journal.c ---- */

void journal_restore(Run *run);
void journal_save(const Run *run);

/* ---- view.c ---- */

/* After a join or a reload. */
void view_arrange(Run *run);
/* Loads the best matches. The earliest loaded make room. */
size_t view_search(Run *run, Str query, RunTool **best, size_t limit);
/* The same, but it loads nothing. */
size_t view_find(Run *run, Str query, RunTool **best, size_t limit);
/* Adds `"tools":[...]`. */
void view_add_tools(const Run *run, Audience audience, Buf *out);
size_t view_count(const Run *run);
/* Whether the config lets this caller know of the tool. */
bool view_may_show(const RunServer *run_server, const char *tool);
void view_unload_all(Run *run);
void view_clear(View *view);
