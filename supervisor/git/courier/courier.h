/*
 * postern-git lets a sandbox's git use the user's remotes, with no key inside.
 *
 *        sandbox        │             outside
 *   git ── helper ──────┼── gate ── courier ── ssh, HTTP, or a confined local service
 *                       │              └───── supervisor: records, and asks a person
 *
 * The supervisor starts one courier for each connection to a sandbox's git socket. The courier
 * first forks the gate, which confines itself and alone reads what the sandbox sends. Only then is
 * the courier given the user's variables. It has the user's rights, since ssh and credential
 * helpers need them, so it takes nothing from the gate but an address to compare, a push to check,
 * and bytes to pass on unread.
 *
 * Git never runs here in the workspace's repository. That config is only listed, by a confined
 * child, and only its URLs and a CI token are used. All that names a program comes from the
 * user's own settings, less any file or variable that leads into a folder that the sandbox can
 * write.
 *
 * Everything blocks. The courier exits as soon as the helper or the supervisor has gone.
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

typedef struct Courier {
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
    char *address; /* as people and the log are shown it */
    pid_t service; /* ssh or the local service, or 0 */
    int to, from;  /* its pipes */
    int said;      /* a file that takes what programs print on stderr */
    struct GitHttp *http;
    Error problem; /* "" for none */
} Courier;

/* ---- In courier.c ---- */

void courier_serve(Courier *courier);
/* Returns once it is on disk. `refusal` is NULL for what goes ahead. */
bool courier_record(Courier *courier, List refs, const char *refusal, Error *error);

/* ---- In programs.c ---- */

typedef struct ProgramSpec {
    List argv;
    List env; /* besides the courier's or, for a confined one, besides PATH and HOME */
    /* It then has no key, socket or network. With a `repository` it reads the system and that,
     * which it may change if it `pushes`. Without one it reads what the user can, and changes
     * nothing. */
    bool confined, pushes;
    const char *repository;
    Str input; /* for courier_run() */
} ProgramSpec;

/* Whether a sandbox could change what `path` leads to. */
bool courier_is_exposed(const Courier *courier, const char *path);
/* Whether a command or a list of paths has such a path in it. */
bool courier_names_exposed(const Courier *courier, const char *text);
void courier_take_environment(Courier *courier, List env);
pid_t courier_start(const Courier *courier, const ProgramSpec *spec, int in, int out, Error *error);
/* Whether it exited with 0. */
bool courier_wait(pid_t pid);
bool courier_run(const Courier *courier, const ProgramSpec *spec, Buf *out);

/* ---- In ssh_config.c ---- */

/* False if a sandbox could change the user's ssh config, or a program that it names. */
bool courier_check_ssh_config(const Courier *courier, Error *error);

/* ---- In settings.c ---- */

void git_settings_clear(GitSettings *settings);
DEFINE_SCOPED(GitSettings, git_settings_clear)
/* Fills `user` and `repository`, and adds the first to `env`. */
bool courier_read_settings(Courier *courier, Error *error);
/* Adds what `git config -z` prints for this program. */
bool git_settings_list(GitSettings *settings, const Courier *courier, const ProgramSpec *spec);
void git_settings_read_file(GitSettings *settings, const Courier *courier, const char *path);
/* One that cannot be read has an empty config. */
GitRepository git_repository_read(const Courier *courier, const char *real_folder);
void git_repository_clear(GitRepository *repository);
DEFINE_SCOPED(GitRepository, git_repository_clear)
/* The last value, or NULL. */
const char *git_settings_get(const GitSettings *settings, const char *key);
bool git_key_is_extra_header(const char *key);
/* The middle of "SECTION.MIDDLE.NAME", or NULL for any other key. */
char *git_key_middle(const char *key, const char *section, const char *name);

/* ---- In remotes.c and submodules.c ---- */

/* Fills `remote`, or says why the address is not served. */
bool courier_find_remote(Courier *courier, const char *address, Error *error);
/* With insteadOf applied. */
char *courier_rewrite_url(const Courier *courier, const char *url);
/* Whether git in the sandbox would ask for `address` where the config says `url`. */
bool courier_url_leads_to(const Courier *courier, const char *url, const char *address);
/* Parses a URL, and says why if nothing outside may go there. A local path is made real. */
bool courier_may_reach(const Courier *courier, const char *text, GitUrl *url, Error *error);
/* The URL of a submodule at `address`, if the remote `parent` itself names it; or NULL. */
char *courier_find_submodule(Courier *courier, const char *parent, const char *address);

/* ---- In service.c and http.c ---- */

bool service_start(Courier *courier, bool version_2, Error *error);
/* Asks the remote for its default branch, and for those of `refs` that are only other names for
 * some ref. False if it does not say. */
bool service_ask_branches(const Courier *courier, List refs, Strings *defaults, Strings *aliases);
/* A scratch repository with the remote's HEAD, which the caller removes; or NULL. */
char *service_copy_head(const Courier *courier, const char *url);

typedef struct GitHttp GitHttp;
GitHttp *git_http_new(const Courier *courier);
/* One request, whose answer goes to `out`. With an `in` of -1 it asks for the advertisement.
 * Otherwise it posts `start`, and then all of `in`. */
bool git_http_request(GitHttp *http, bool version_2, Str start, int in, int out, Error *error);

/* ---- In decision.c ---- */

/* Holds the push against the rules, asks at the boundary, and records the outcome. `forced` has a
 * byte for each update. */
bool courier_decide_push(Courier *courier, const Push *push, Str forced, Error *error);
