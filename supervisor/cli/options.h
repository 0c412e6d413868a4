/* The command line, taken apart. */
#pragma once

#include "protocol/base/text.h"

#define EXIT_USAGE 2
#define MAX_REPEATS 8

/* A verb's own flags. Every verb also takes --config, --state-dir and --help. */
typedef enum Flag {
    FLAG_WORKSPACE = 1 << 0,
    FLAG_JSON = 1 << 1,
    FLAG_RUN = 1 << 2,
    FLAG_CWD = 1 << 3,
    FLAG_TIMEOUT = 1 << 4,
    FLAG_WATCH = 1 << 5,
    FLAG_FOR = 1 << 6,
    FLAG_YES = 1 << 7,
    FLAG_ALL = 1 << 8,
    FLAG_DIGEST = 1 << 9,
    FLAG_EVAL = 1 << 10,
    FLAG_IMPORT = 1 << 11,
    FLAG_TICKET = 1 << 12,
    FLAG_SYSTEM = 1 << 13,
    FLAG_USER = 1 << 14,
    FLAG_AGENT = 1 << 15, /* those of `postern run` */
    FLAG_NO_BROWSER = 1 << 16,
    FLAG_CONSOLE = 1 << 17,
    FLAG_KEY = 1 << 18, /* what an API key is made with */
    FLAG_INPUT = 1 << 19,
    FLAG_PORT = 1 << 20,
    FLAG_TURN = 1 << 21,
    FLAG_DRY_RUN = 1 << 22,
    FLAG_FORCE = 1 << 23,
    FLAG_CHECK = 1 << 24,
    FLAG_LISTEN = 1 << 25,
    FLAG_DRAIN = 1 << 26,
} Flag;

/* A flag that was not given is NULL or false. */
typedef struct Options {
    const char *verb;
    const char *client;  /* no flag: whom a session is recorded for, if not Postern itself */
    bool streams;        /* no flag: the session takes a command's output as it comes */
    bool by_console;     /* no flag: the person asked for this in the console */
    bool starts_nothing; /* no flag: it fails where it would start a supervisor */

    const char *config, *state_dir, *workspace, *run;
    bool json, yes, dry_run, force, help, version;
    const char *cwd, *timeout, *ticket;                                      /* exec */
    const char *reach;                                                       /* approve --for */
    const char *turn;                                                        /* changes */
    const char *digest;                                                      /* pins */
    const char *user, *role, *expires;                                       /* token */
    const char *port;                                                        /* console */
    const char *intent, *profile, *fail_on, *bundle, *summary, *signing_key; /* run */
    bool ci, outer_sandbox, trust_hooks;                                     /* run */
    bool partial, no_hook;                                                   /* import */
    bool interactive, terminal, outside;                                     /* exec */
    const char *listen, *token_file;                                         /* metrics */
    bool check, drain;
    bool watch, all, eval, no_browser, read_only, system;

    const char *read[MAX_REPEATS + 1], *write[MAX_REPEATS + 1]; /* exec: two Lists */
    const char *from[MAX_REPEATS + 1];                          /* console: a List */

    unsigned given; /* a set of Flag */
    List words;     /* what is neither verb nor flag */
    size_t word_count;
    size_t words_after_dashes; /* how many of those follow a "--" */
} Options;

/* Reads the flags in argv[1] onwards, and leaves the rest in `words`. With `flags_first`, the first
 * word ends the flags. Exits on wrong usage. */
void options_parse(Options *options, int argc, char **argv, bool flags_first);
/* Exits if a flag was given that is not in `allowed`. */
void options_limit(const Options *options, unsigned allowed);
/* Prints a line for each of these flags, and for those that every verb takes. */
void options_describe(unsigned flags);
/* Says what is wrong and where help is, and exits with EXIT_USAGE. */
_Noreturn void usage_error(const Options *options, const char *format, ...) PRINTF(2, 3);

/* --timeout, or 0 without it. Exits on wrong usage. */
uint64_t options_timeout_ms(const Options *options, unsigned max_days);
/* The real path of --workspace, or of the current folder. */
char *options_workspace(const Options *options, Error *error);
/* The config that a supervisor of this state folder reads. */
char *options_served_config(const Options *options, const char *state_dir, Error *error);
