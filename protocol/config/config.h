/*
 * The config. A ConfigFile is the checked text of the user's file and the administrator's
 * guardrails. A Config is what they come to for one workspace.
 */
#pragma once

#include "protocol/base/digest.h"
#include "protocol/base/map.h"
#include "protocol/config/caller.h"
#include "protocol/config/rule.h"
#include "protocol/ipc/undo.h"

#define GUARDRAILS_PATH "/etc/postern/guardrails.json"
/* Names one more guardrails file, or a folder of them, which holds as well as those in /etc. */
#define GUARDRAILS_VARIABLE "POSTERN_GUARDRAILS"
/* In a workspace's own folder: settings that hold once a person has trusted them. */
#define PROJECT_FILE ".postern.json"
#define PROJECT_CHANGED                                                                            \
    "this folder's " PROJECT_FILE " is not as it was trusted, so only the trusted version's "      \
    "restrictions hold. A person can review it with `postern trust`, or end them with "            \
    "`postern trust revoke`"
#define PROJECT_MAX_BYTES (256 * KIB)

typedef enum Mode {
    MODE_DEFAULT,
    MODE_AUTO,
    MODE_FULL,
} Mode;

typedef enum Exposure {
    EXPOSURE_DIRECT,
    EXPOSURE_GATEWAY,
    EXPOSURE_DEFERRED,
    EXPOSURE_HIDDEN,
} Exposure;

/* For a call that no rule matches. Each of the last three is stricter than the one before. */
typedef enum Unmatched {
    UNMATCHED_UNSET = -1, /* as the next, unless commands can reach something of the user's */
    UNMATCHED_CONTAIN,
    UNMATCHED_ASK,
    UNMATCHED_DENY,
} Unmatched;

typedef enum Elicit {
    ELICIT_NONE,
    ELICIT_TOOLS,
    ELICIT_ALL,
} Elicit;

/* Milliseconds. For `idle`, `call` and `run`, 0 is no limit. */
typedef struct Timeouts {
    uint64_t connect, start, idle, call, run, review, approval;
    uint64_t list;       /* how long a listing waits for servers that are starting: 4 s */
    uint64_t reclaim;    /* an unused server is stopped after this: 300 s */
    uint64_t supervisor; /* one that started on demand exits after this with nothing to do: 30 s */
    uint64_t
        sandbox; /* a run's sandbox keeps its jobs and /tmp this long after its last use: 1 h */
    /* `idle` was set explicitly, so it does not wait for the first progress. */
    bool idle_from_start;
    bool call_given; /* `call` was set explicitly, so no command can ask for more */
} Timeouts;

typedef struct Limits {
    size_t tools, message_bytes, tool_output_bytes, jobs;
    size_t connections;   /* workspace servers kept per user: 16 */
    size_t receipt_bytes; /* a result is kept whole up to this: 1 MiB */
    size_t retries;       /* of one failing call, before backoff: 2 */
} Limits;

/* In bytes, or 0 for the default. */
typedef struct SandboxSizes {
    size_t memory, tmp, home;
} SandboxSizes;

typedef struct SandboxConfig {
    bool enabled;
    bool network;                  /* all of it */
    bool offline;                  /* set to false, so npx has no registry, and nobody is asked */
    Strings hosts;                 /* see hosts.h */
    Strings read, write;           /* not expanded */
    VEC(const Json *) credentials; /* nor these */
    size_t profile_routes;         /* the first of those, which hold the caller's own keys */
    SandboxSizes sizes;
} SandboxConfig;

/* Lays a checked "sandbox" object, or NULL, over what it has. */
void sandbox_config_read(SandboxConfig *sandbox, const Json *section);
void sandbox_config_clear(SandboxConfig *sandbox);
DEFINE_SCOPED(SandboxConfig, sandbox_config_clear)

/* A list whose absence means something else than an empty one. */
typedef struct NameList {
    bool given;
    Strings names;
} NameList;

/* What a server's entry says of tools by name. Read it through the two functions below. */
typedef struct ToolSettings {
    Exposure usual;
    bool all_excluded;
    unsigned include_lists; /* a tool must be on each */
    Map named;
} ToolSettings;

typedef struct ServerConfig {
    char *name, *prefix;
    bool global, remote, hold_pins;
    bool sampling, agent_roots; /* what it may ask of the agent */
    NameList read_only, deletes, path_args;
    SandboxConfig sandbox;
    Timeouts timeouts; /* the global ones, with this server's on top */
    ToolSettings tools;
    const Json *source;
} ServerConfig;

/* With toolExposure, includeTools and excludeTools applied. */
Exposure server_exposure(const ServerConfig *server, const char *tool);
Timeouts server_tool_timeouts(const ServerConfig *server, const char *tool);

typedef enum ReviewApi {
    REVIEW_NONE,
    REVIEW_OPENAI,
    REVIEW_ANTHROPIC,
} ReviewApi;

typedef struct ReviewSettings {
    size_t max_tokens, context_tokens; /* 0 where unset */
    const char *effort;                /* a static word, or NULL */
    bool unstructured;
} ReviewSettings;

extern const char *const effort_words[];

typedef struct Config {
    VEC(ServerConfig) servers; /* the enabled ones, in the file's order */
    Mode mode;
    Unmatched unmatched;
    VEC(Rule *) rules; /* the guardrails' first */
    /* Those with "observe". They are kept apart, so that no decision can rest on one. */
    VEC(Rule *) observed;
    VEC(CallerRole) roles;
    Strings protect;
    bool allow_env_files;
    Strings guardrail_files; /* real paths */
    Elicit elicit;
    bool commands_enabled;
    bool forbids_outside; /* a guardrail keeps every command in a sandbox */
    bool needs_service;   /* a guardrail lets no other supervisor run */
    Strings host_caps;    /* see host_caps_allow() */
    SandboxConfig commands_sandbox;
    ReviewApi review_api;
    ReviewSettings review;
    Timeouts timeouts;
    Limits limits;
    bool sync_all;
    UndoLimits undo;
    char *service_account; /* NULL for `nobody` */
    JsonDoc doc;           /* what it was built from: see layout.h */
    /* In the supervisor alone: what children get of it, and of each entry of "listen". */
    Buf shared;
    Strings shared_listeners;
} Config;

typedef struct ConfigFile ConfigFile;

/* Checks all of it, every workspace included. An error in the text starts with FILE:LINE:COLUMN. A
 * missing file is an empty config if `optional`. */
ConfigFile *config_file_load(const char *path, bool optional, Error *error);
/* The same, but it checks only the syntax. */
ConfigFile *config_file_read(const char *path, bool optional, Error *error);
void config_file_free(ConfigFile *file);
DEFINE_AUTO(ConfigFile, config_file_free)
/* Whether both were read from the same bytes. */
bool config_file_same(const ConfigFile *a, const ConfigFile *b);
/* Names the policy: what the files say, wherever they lie and however they are laid out. */
Digest config_file_digest(const ConfigFile *file);
/* Each file's "policyVersion", joined by ", ". NULL if none has one. */
char *config_file_version(const ConfigFile *file);
/* Checks the text of `workspace`'s PROJECT_FILE, and makes it the innermost block of a checked
 * `file`. Once at most, and config_new() is then only for that workspace. For
 * `only_restrictions`, see restrictions.h. */
bool config_file_add_project(ConfigFile *file, const char *workspace, Str text,
                             bool only_restrictions, Error *error);
/* Adds the real path of each existing folder that has settings of its own. */
void config_file_workspaces(const ConfigFile *file, const char *home, Strings *folders);
/* Adds a line, starting with FILE:LINE:COLUMN, for each valid setting that can have no effect. */
void config_file_warnings(const ConfigFile *file, const char *home, Strings *warnings);

/* `workspace` is a real path, or "" for the top level alone. It does not point into `file`. */
Config *config_new(const ConfigFile *file, const char *workspace, const char *home, Error *error);
void config_free(Config *config);
DEFINE_AUTO(Config, config_free)
const ServerConfig *config_server(const Config *config, const char *name);
/* A key of the file's top level as it is written, or NULL. */
const Json *config_top_key(const Config *config, const char *key);

/* A child's part: the same Config, without commands, arguments, environments, URLs, headers, keys
 * or other workspaces. config_receive() reads it, and opens no file. */
void config_share(const Config *config, Buf *out);
Config *config_receive(Str plan, Error *error);

/* A Config with no rules or roles, for the supervisor, which judges no call. */
typedef Config ConfigSettings;
ConfigSettings *config_settings_read(Str plan, Error *error);
void config_settings_free(ConfigSettings *config);
DEFINE_AUTO(ConfigSettings, config_settings_free)

/* Who and where a Config is for. */
typedef struct WorkspaceContext {
    char *workspace, *user, *home;
    Strings groups;
    bool cannot_approve;  /* a user of the system service who is no approver */
    Strings own;          /* Postern's config and state: real paths, never to be seen */
    Strings programs;     /* executables, servers' programs and CAs: never to be written */
    Strings moved;        /* NAME=/path, for each variable that moves protected files */
    const Caller *caller; /* only in a copy from workspace_context_with_caller() */
} WorkspaceContext;

void workspace_context_init(WorkspaceContext *ctx, const Message_configure *message);
void workspace_context_clear(WorkspaceContext *ctx);

/* Whether commands were allowed anything under `before` that they may lack under `after`. */
bool config_narrows_commands(const Config *before, const Config *after);
