/*
 * `postern import`, in the order of its steps: find the agents' files (agents.c), plan the copy of
 * each server (servers.c, entry.c, reach.c, memory.c) and of the allow and deny lists (settings.c,
 * lists.c, commands.c), save, start each server once (trial.c), and point the agents at Postern
 * (handover.c).
 */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/json/splice.h"
#include "supervisor/cli/agent_rules/agent_rules.h"
#include "supervisor/cli/import/document.h"
#include "supervisor/cli/options.h"

typedef enum AgentKind {
    AGENT_CLAUDE,
    AGENT_DESKTOP,
    AGENT_CURSOR,
    AGENT_VSCODE,
    AGENT_GEMINI,
    AGENT_OPENCODE,
    AGENT_CODEX,
    AGENT_OTHER,
} AgentKind;

/* A file's name starts with "~/" in the home, with "+/" in the folder for configs, and is otherwise
 * relative to a project. */
typedef struct ImportedAgent {
    AgentKind kind;
    const char *name, *title;
    const char *section; /* the key that holds its servers */
    List files;          /* those with servers */
    List settings;       /* those with allow and deny lists */
    bool has_hook;
} ImportedAgent;

typedef enum ImportState {
    SERVER_LEFT, /* cannot be copied */
    SERVER_COPIED,
    SERVER_FAILED,
    SERVER_READY, /* it started, or there is nothing to start */
} ImportState;

typedef struct ImportedServer {
    char *name;    /* the agent's */
    char *as;      /* in Postern's config */
    char *project; /* the key in "projects" that it lies under, or NULL */
    char *folder;  /* its workspace; NULL if it is for all */
    const Json *source;
    bool disabled;
    ImportState progress;
    /* For the official memory server: */
    char *memory_folder; /* where it will keep its graph */
    bool memory_moves;   /* that folder is new */
    char *old_memory;    /* the file to copy there, or NULL */
} ImportedServer;

/* An object that may hold allow and deny lists. */
typedef struct AgentSettings {
    const Json *root;
    Document document; /* that holds it, unless another's does */
    char *folder;      /* where they hold; NULL for everywhere */
    bool may_allow;
} AgentSettings;

/* One file of an agent's. */
typedef struct Origin {
    const ImportedAgent *agent;
    Document document; /* as it was found; never changed */
    const char *section;
    char *folder; /* the project that it belongs to, or NULL */
    VEC(ImportedServer) servers;
    VEC(AgentSettings *) settings;
    Strings variables; /* that its servers use */
} Origin;

typedef struct Import {
    const Options *options;
    char *home, *workspace, *config_path, *state_dir;
    Document config;
    Protections *protections;
    VEC(Origin *) origins;
    bool asks_for_hosts; /* that takes namespaces, and no guardrail against it */
    bool secrets;        /* were copied */
    Strings unhookable;  /* agents whose own rules the hook would break */
    bool troubled;       /* something was left undone, and that was reported */
    Strings advice;
} Import;

/* Adds a name to the line of closing advice that starts with `what`. */
void import_advise(Import *import, const char *what, const char *name);
/* Whether a person can be asked, or has agreed beforehand. */
bool import_has_person(const Import *import);
/* Reports the error, and makes the exit status 1. */
void import_trouble(Import *import, const Error *error);

bool agents_find(Import *import, Error *error);
bool agent_file_is_personal(const char *name);
/* NULL if the name is relative to a project and `folder` is NULL. */
char *agent_file(const Import *import, const char *name, const char *folder);
void origin_free(Origin *origin);
DEFINE_AUTO(Origin, origin_free)

/* Plans the copy of each server in Import.config, and prints the plan. */
bool servers_copy(Import *import, Origin *origin, Error *error);
/* The entry that Postern's config has for just that folder, or for all if that is NULL. */
const Json *config_entry(const Import *import, const char *folder, const char *name);
bool entry_is_postern(const Json *entry);
/* The keys that lead to `rest` in Postern's settings for a folder, or for all if that is NULL. */
void config_path_in(Strings *path, const Import *import, const char *folder, List rest);

/* Writes a server's members as Postern spells them, and leaves the object open. Adds the keys that
 * mean nothing to Postern to `dropped`. */
void entry_translate(Buf *out, Origin *origin, const ImportedServer *server, Strings *dropped);
/* The key that has the agent sign in to the server in a way that Postern cannot, or NULL. */
const char *entry_own_login(const Json *entry);
/* Adds the `sandbox` and `pathArgs` that a translated entry needs to work as before. */
void reach_add(Buf *out, Import *import, const ImportedServer *server, const Json *entry);
/* With variables filled in, but for the workspace, which becomes ".". "" if that fails. */
char *reach_fill(const Import *import, const Json *value);
/* The program and its arguments, filled in. */
void reach_words(Strings *words, const Import *import, const Json *entry);
/* Whether it is the import that chooses what the server's sandbox grants. */
bool reach_is_chosen(const Json *entry, List words);

/* If the official memory server needs another entry to keep its graph, writes that. Fails if the
 * graph would be left behind. */
bool memory_plan(Buf *out, const Import *import, ImportedServer *server, const Json *entry,
                 Error *error);
/* Brings each graph that moves up to date in its new place. */
bool memory_copy(const Origin *origin, Error *error);

bool settings_load(const Import *import, Origin *origin, Error *error);
void settings_free(AgentSettings *settings);
/* Whether one file's settings switch the server off, and whether any that hold for it do. */
bool settings_switch_off(const Json *settings, const Origin *origin, const char *name);
bool settings_disable(const Origin *origin, const ImportedServer *server);

bool lists_copy(Import *import, const Origin *origin, Error *error);

/* Plans the copy of every agent's rules about commands and files, and prints the plan. */
bool commands_copy(Import *import, Error *error);

bool trial_run(Import *import, Error *error);

/* Replaces the servers that are ready with Postern. */
bool handover_plan(Document *document, const Import *import, const Origin *origin, Error *error);
bool handover_prepare(const Import *import, const Origin *origin, Error *error);
/* Loads the agent's settings, and adds the hook if they lack it. */
bool handover_plan_hook(Document *document, const Import *import, const char *agent, Error *error);

/* codex.c: entry_translate() for Codex, and the entry that runs `command`, unless there is one. */
void codex_translate(Buf *out, Origin *origin, const Json *entry, Strings *dropped);
bool codex_add_postern(Document *document, const Origin *origin, List command, Error *error);

/* network.c: adds a server's sandbox.network, if it needs one. `words` and `env` are filled in. */
void network_add(Buf *out, Import *import, const ImportedServer *server, List words, List env);
