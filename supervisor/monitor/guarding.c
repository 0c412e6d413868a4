#include "supervisor/monitor/guarding.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "supervisor/monitor/asking.h"
#include "supervisor/monitor/observing.h"
#include "supervisor/monitor/resolve.h"
#include "supervisor/monitor/rules.h"
#include "supervisor/monitor/server_call.h"
#include "supervisor/monitor/steps.h"

#include <errno.h>
#include <fcntl.h>

/* An agent or a server runs for long, so a yes covers only the few calls that make up one write. */
#define ONE_WRITE_MS 2000
#define MAX_RECORDED 1024
/* Husky writes its sixteen files here at each `npm install`. */
#define HUSKYS_OWN "/.husky/_"

typedef struct NewFolder {
    const Author *author;
    char *path;
} NewFolder;

static Guard *guard;
static VEC(NewFolder) new_folders; /* protected ones, that a person has let a command make */
static Map recorded;               /* a program that tries again and again is recorded once */

static void record(const Author *author, const char *path, const char *sentence) {
    AUTO_FREE char *key = xprintf("%ju %s", (uintmax_t)author->id, sentence);
    if (recorded.count == MAX_RECORDED)
        map_clear(&recorded);
    if (!map_put(&recorded, str(key), guard))
        link_send(monitor.link, change_refused, .launch = author->id, .path = path,
                  .reason = sentence);
}

static void tell(const Author *author, const char *path, const char *sentence) {
    author_note(author, sentence);
    server_call_note_refusal(author, path, sentence);
    record(author, path, sentence);
}

/* It has no thread, which keeps it from being judged. */
static bool own_change(const Author *author, ChangeKind kind, const char *path,
                       bool (*work)(const Entry *at, const void *context), const void *context) {
    SCOPED(Found) found = FOUND_NONE;
    if (resolve_path(&(Lookup){0, AT_FDCWD, path, LAST_NAME}, &found) ||
        !found_is_watched(&found) || !streq(found.entry.path, path))
        return false;
    const Change change = {
        .kind = kind, .author = author, .at = found.entry, .from.parent = -1, .opened = -1};
    const Objection objection = steps_before(&change);
    free(objection.reason);
    if (objection.stance != STANCE_ALLOW)
        return false;
    const bool done = work(&change.at, context);
    steps_after(&change, done ? 0 : EIO);
    return done;
}

bool guarding_open(Error *error) {
    guard = guard_new(&monitor.launch, monitor.journal, &(GuardCalls){tell, own_change}, error);
    return guard != NULL;
}

bool guarding_message(const Message *message) {
    if (message->type == MESSAGE_monitor_guard)
        guard_set_guarded(guard, message->monitor_guard.guarded);
    return message->type == MESSAGE_monitor_guard;
}

void guarding_begin(const Author *author) {
    SCOPED(Strings) watched = {0};
    Error error;
    places_watched(&watched);
    guard_set_watched(guard, strings_list(&watched));
    if (!guard_begin(guard, author, &error))
        log_fatal("%s", error.text);
}

void guarding_settle(const Author *author) {
    guard_settle(guard, author);
}

void guarding_end(const Author *author) {
    guard_end(guard, author);
    for (size_t i = new_folders.count; i-- > 0;) {
        if (new_folders.data[i].author != author)
            continue;
        free(new_folders.data[i].path);
        vec_remove(&new_folders, i);
    }
}

void guarding_set_burst(bool within) {
    guard_set_burst(guard, within);
}

/* Rules about files are about commands and agents' own tools. */
static GuardRules rules_for(const Author *author) {
    const Config *config = rules_config();
    const LaunchRules *own = rules_of(author);
    if (author->kind == AUTHOR_SERVER)
        return (GuardRules){0};
    return (GuardRules){
        {{config->rules.data, config->rules.count}, {own->of_agent.data, own->of_agent.count}},
        config->mode,
        strings_list(&own->approved),
        config->observed.data,
        config->observed.count,
        observing_note};
}

static void on_written(void *context UNUSED) {
    const Author *author = author_of(0);
    if (author)
        guard_disapprove(guard, author);
}

static void take_answer(const Question *question, bool allowed) {
    static Timer *written;
    if (!allowed) {
        record(question->author, question->target, question->reason);
        guard_refused(guard, question->author, question->thread, question->target);
        return;
    }
    guard_approve(guard, question->author, question->reason);
    if (question->author->kind != AUTHOR_COMMAND)
        timer_start(written = written ?: timer_new(on_written, NULL), ONE_WRITE_MS);
}

static void take_answer_on_folder(const Question *question, bool allowed) {
    take_answer(question, allowed);
    if (allowed && question->author->kind == AUTHOR_COMMAND)
        vec_push(&new_folders, (NewFolder){question->author, xstrdup(question->target)});
}

/* What a person is asked about. The supervisor keeps each yes for the rest of the command, so all
 * that goes into a folder which they let it make is asked about under that folder's name. */
static char *target_for(const Author *author, const char *path) {
    const char *husky = strstr(path, HUSKYS_OWN "/");
    VEC_EACH (folder, &new_folders)
        if (folder->author == author && path_within(path, folder->path))
            return xstrdup(folder->path);
    return husky ? str_dup((Str){path, (size_t)(husky - path) + strlen(HUSKYS_OWN)})
                 : xstrdup(path);
}

/* The request names the path by itself. */
static void ask(const Change *change, const char *reason) {
    const char *why = strstr(reason, "approval: ");
    why = why ? why + strlen("approval: ") : reason;
    AUTO_FREE char *shown = xprintf("%s%s", why, why[0] && why[strlen(why) - 1] == '.' ? "" : ".");
    AUTO_FREE char *target = target_for(change->author, guard_question_path(guard));
    const bool makes_it = change->kind == CHANGE_MKDIR && streq(target, change->at.path);
    asking_put(&(Question){change->author, change->thread, BOUNDARY_PATH, target, reason, shown,
                           makes_it ? take_answer_on_folder : take_answer});
}

Objection guarding_check(const Change *change) {
    const GuardRules rules = rules_for(change->author);
    const Objection objection = guard_check(guard, change, &rules);
    if (objection.stance == STANCE_ASK && objection.reason) {
        ask(change, objection.reason);
    } else if (objection.reason) {
        tell(change->author, guard_question_path(guard), objection.reason);
        guard_refused(guard, change->author, change->thread, guard_question_path(guard));
    }
    return objection;
}

Objection guarding_before(const Change *change) {
    if (!change->thread || guard_before(guard, (Change *)change))
        return (Objection){0};
    const int problem = errno;
    guard_after(guard, change, false);
    return (Objection){STANCE_REFUSE, problem};
}

void guarding_after(const Change *change, int problem) {
    if (change->thread)
        guard_after(guard, change, !problem);
}

void guarding_exec(void) {
    guard_flush(guard);
}
