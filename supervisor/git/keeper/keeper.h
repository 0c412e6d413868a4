/*
 * postern-git lets a sandbox's git use the user's remotes, with no key inside.
 *
 *        sandbox        │             outside
 *   git ── helper ──────┼── gate ── keeper ── ssh, HTTP, or a confined local service
 *                       │              └───── supervisor: records, and asks a person
 *
 * The supervisor starts one keeper for each connection to a sandbox's git socket. The keeper first
 * forks the gate, which confines itself and alone reads what the sandbox sends. Only then is the
 * keeper given the user's variables. It has the user's rights, since ssh and credential helpers
 * need them, so it takes nothing from the gate but an address to compare, a push to check, and
 * bytes to pass on unread.
 *
 * Git never runs here in the workspace's repository. That config is only listed, by a confined
 * child, and only its URLs are used. All that names a program comes from the user's own settings,
 * less any file or variable that leads into a folder that the sandbox can write.
 *
 * Everything blocks. The keeper exits as soon as the helper or the supervisor has gone.
 */
#pragma once

#include "protocol/ipc/link.h"
#include "supervisor/git/wire/address.h"
#include "supervisor/git/wire/push.h"

#include <sys/types.h>

/* Pairs, in the order in which git read them. */
typedef struct GitSettings {
    Strings keys, values;
} GitSettings;

/* A repository's config, and the very folder that it was read from, whose marks apply. */
typedef struct GitRepository {
    char *path;
    int folder;
    GitSettings config;
} GitRepository;

/* What the sandbox asked for, as the user's repository has it. */
typedef struct GitRemote {
    Strings names;              /* of the remotes that lead there; none for a submodule's URL */
    char *fetch_url, *push_url; /* after insteadOf; either may be NULL */
    char *added;                /* its URL, if a sandbox put that into the config */
} GitRemote;

typedef struct Keeper {
    Link *supervisor, *gate;
    /* From `git_open`. */
    char *top, *git_folder, *home;
    Strings writable, agent_rules;
    Buf config;
    bool offline;
    mode_t umask;
    int journal; /* which has the marks: see protocol/ipc/git.h */

    Strings env; /* for programs that use the keys. It carries `user` */
    GitSettings user;
    GitRepository repository;
    GitRemote remote;

    /* The connection. */
    bool push;
    const char *url_text;
    GitUrl url;
    char *address;
    pid_t service; /* ssh or the local service, or 0 */
    int to, from;  /* its pipes */
    int said;      /* a file that takes what programs print on stderr */
    struct GitHttp *http;
    Error problem; /* "" for none */
} Keeper;

/* ---- In keeper.c ---- */

void keeper_serve(Keeper *keeper);
/* Returns once it is on disk. `refusal` is NULL for what goes ahead. */
bool keeper_record(Keeper *keeper, List refs, const char *refusal, Error *error);

/* ---- In programs.c ---- */

typedef struct ProgramSpec {
    List argv;
    List env; /* besides the keeper's or, for a confined one, besides PATH and HOME */
    /* It then has no key, socket or network. With a `repository` it reads the system, and changes
     * only that. Without one it reads what the user can, and changes nothing. */
    bool confined;
    const char *repository;
    Str input; /* for keeper_run() */
} ProgramSpec;

/* Whether a sandbox could change what `path` leads to. */
bool keeper_is_exposed(const Keeper *keeper, const char *path);
/* Whether a command or a list of paths has such a path in it. */
bool keeper_names_exposed(const Keeper *keeper, const char *text);
void keeper_take_environment(Keeper *keeper, List env);
pid_t keeper_start(const Keeper *keeper, const ProgramSpec *spec, int in, int out, Error *error);
/* Whether it exited with 0. */
bool keeper_wait(pid_t pid);
bool keeper_run(const Keeper *keeper, const ProgramSpec *spec, Buf *out);

/* ---- In settings.c ---- */

void git_settings_clear(GitSettings *settings);
DEFINE_SCOPED(GitSettings, git_settings_clear)
/* Fills `user` and `repository`, and adds the first to `env`. */
bool keeper_read_settings(Keeper *keeper, Error *error);
/* Adds what `git config -z` prints for this program. */
bool git_settings_list(GitSettings *settings, const Keeper *keeper, const ProgramSpec *spec);
void git_settings_read_file(GitSettings *settings, const Keeper *keeper, const char *path);
/* One that cannot be read has an empty config. */
GitRepository git_repository_read(const Keeper *keeper, const char *real_folder);
void git_repository_clear(GitRepository *repository);
DEFINE_SCOPED(GitRepository, git_repository_clear)
/* The last value, or NULL. */
const char *git_settings_get(const GitSettings *settings, const char *key);
/* The middle of "SECTION.MIDDLE.NAME", or NULL for any other key. */
char *git_key_middle(const char *key, const char *section, const char *name);

/* ---- In remotes.c and submodules.c ---- */

/* Fills `remote`, or says why the address is not served. */
bool keeper_find_remote(Keeper *keeper, const char *address, Error *error);
/* With insteadOf applied. */
char *keeper_rewrite_url(const Keeper *keeper, const char *url);
/* Whether git in the sandbox would ask for `address` where the config says `url`. */
bool keeper_url_leads_to(const Keeper *keeper, const char *url, const char *address);
/* Parses a URL, and says why if nothing outside may go there. A local path is made real. */
bool keeper_may_reach(const Keeper *keeper, const char *text, GitUrl *url, Error *error);
/* The URL of a submodule at `address`, if the remote `parent` itself names it; or NULL. */
char *keeper_find_submodule(Keeper *keeper, const char *parent, const char *address);

/* ---- In service.c and http.c ---- */

bool service_start(Keeper *keeper, bool version_2, Error *error);
/* Asks the remote. NULL if it cannot be asked, and "" if its HEAD is no branch yet. */
char *service_default_branch(const Keeper *keeper);

typedef struct GitHttp GitHttp;
GitHttp *git_http_new(const Keeper *keeper);
/* One request, whose answer goes to `out`. With an `in` of -1 it asks for the advertisement.
 * Otherwise it posts `start`, and then all of `in`. */
bool git_http_request(GitHttp *http, bool version_2, Str start, int in, int out, Error *error);

/* ---- In decision.c ---- */

/* Holds the push against the rules, asks at the boundary, and records the outcome. `forced` has a
 * byte for each update. */
bool keeper_decide_push(Keeper *keeper, const Push *push, Str forced, Error *error);
