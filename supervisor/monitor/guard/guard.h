/*
 * The guard decides whether a change may be made. It judges the real path, at the moment of
 * writing, so a file is protected at any depth and whether or not it exists.
 *
 * Every change is taken apart into what *leaves* a path and what *arrives* at one. A folder that
 * moves is walked only if that could bring a file under protection, or out of it.
 *
 *   places.c        the list of protected files, and the rules about paths
 *   git_folder.c    a repository's own folder, whose files are judged by content
 *   git_config.c    which of git's settings are plain
 *   repositories.c  what a repository's settings name: hooks, included files, programs
 *   draft.c         holds back what is written to such a file until it has been checked
 *   checkout.c      takes back a checkout that has met a protected file
 *   vacated.c       keeps other settings out of the place of a folder that was the user's
 *   reviewed.c      the files that a review read, across all of a user's monitors
 *
 * For one change, call guard_check() and, if that allows it, guard_before() and guard_after(). The
 * user's other monitors may have to wait meanwhile.
 */
#pragma once

#include "protocol/config/protect.h"
#include "supervisor/monitor/change.h"

typedef struct Guard Guard;

/* What the guard needs of the monitor. */
typedef struct GuardCalls {
    /* Records a refusal, and adds the sentence to the author's result. */
    void (*tell)(const Author *author, const char *path, const char *sentence);
    /* Around a change that the guard makes itself, so that it is journaled like any other. */
    bool (*own_change)(const Author *author, ChangeKind kind, const char *path,
                       bool (*work)(const Entry *at, const void *context), const void *context);
} GuardCalls;

/* It keeps no argument but `shared`. `shared` is a folder that all of the user's monitors can
 * write, and no sandbox; or -1. */
Guard *guard_new(const Message_launch *launch, int shared, const GuardCalls *calls, Error *error);
void guard_free(Guard *guard);
DEFINE_AUTO(Guard, guard_free)

/* The folders whose changes it sees. */
void guard_set_watched(Guard *guard, List watched);
/* Takes what only a look from outside the sandbox can tell: a Plan's `guarded`. */
void guard_set_guarded(Guard *guard, List guarded);

/* The rules that an author's changes are held against. They stay the caller's. */
typedef struct GuardRules {
    struct {
        Rule *const *data;
        size_t count;
    } lists[2]; /* the config's, and the agent's own */
    Mode mode;
    List approved; /* commands that a person has allowed, and with them the files that they name */
    /* Rules that decide nothing, and whom to tell when one matches. */
    Rule *const *observed;
    size_t observed_count;
    void (*observe)(const Author *author, const Rule *rule, const char *path);
} GuardRules;

/* From here to guard_settle(), only this author may change the files that its review read. */
bool guard_begin(Guard *guard, const Author *author, Error *error);
/* Its first program has ended. */
void guard_settle(Guard *guard, const Author *author);
/* Its last process has gone. */
void guard_end(Guard *guard, const Author *author);

/* A burst lasts some milliseconds, for which the user's other monitors may have to wait. */
void guard_set_burst(Guard *guard, bool within);

/* An objection has no reason if its cause has been told already. */
Objection guard_check(Guard *guard, const Change *change, const GuardRules *rules);
/* False, with errno, if the change must not be made after all. It may renew `from.status`. */
bool guard_before(Guard *guard, Change *change);
/* Follows each guard_before(). It may put another file in the place of `opened`. */
void guard_after(Guard *guard, const Change *change, bool done);
/* Call it before a program starts, which may read what has just been written. */
void guard_flush(Guard *guard);

/* The path that the last objection was about. In a folder that moves, it is not the change's own.
 */
const char *guard_question_path(const Guard *guard);
/* A person has said yes: this author meets no objection with that reason again. */
void guard_approve(Guard *guard, const Author *author, const char *reason);
/* Takes back every such yes. */
void guard_disapprove(Guard *guard, const Author *author);
/* An objection about `path` stands. If that thread is in a checkout, that is taken back. */
void guard_refused(Guard *guard, const Author *author, pid_t thread, const char *path);
