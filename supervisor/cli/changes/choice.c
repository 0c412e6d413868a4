#include "supervisor/cli/changes/choice.h"

#include "protocol/base/file.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/changes/spelling.h"
#include "supervisor/cli/changes/turns.h"

#include <unistd.h>

static bool has_journal(const char *state_dir, const char *workspace) {
    AUTO_FREE char *folder = journal_folder(state_dir, journal_user(workspace, NULL));
    return path_exists(folder, journal_workspace_name(workspace).hex);
}

static void climb_to_journal(ChosenChanges *chosen) {
    AUTO_FREE char *folder = xstrdup(chosen->workspace);
    while (!has_journal(chosen->state_dir, folder)) {
        if (streq(folder, "/"))
            return;
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;
    }
    free(chosen->workspace);
    chosen->workspace = steal(&folder);
}

static bool open_journal(ChosenChanges *chosen, const Options *options, bool climb, Error *error) {
    if (!(chosen->state_dir = state_dir_choose(options->state_dir, error)) ||
        !(chosen->workspace = options_workspace(options, error)))
        return false;
    if (climb)
        climb_to_journal(chosen);
    return (chosen->journal = journal_open(chosen->state_dir, chosen->workspace, error));
}

/* Its last part may be a link, and any of its parts may be gone. */
static char *real_place(const char *path) {
    const char *name = path_name(path);
    AUTO_FREE char *parent = path_parent(path);
    if (streq(path, "/"))
        return xstrdup(path);
    char *folder = realpath(parent, NULL) ?: real_place(parent);
    if (!name[0] || streq(name, "."))
        return folder;
    char *place = streq(name, "..") ? path_parent(folder) : path_join(folder, name);
    free(folder);
    return place;
}

static void add_paths(ChosenChanges *chosen, const Options *options, List words) {
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    const bool inside = cwd && (!options->workspace || path_within(cwd, chosen->workspace));
    LIST_EACH (word, words) {
        AUTO_FREE char *path = path_join(inside ? cwd : chosen->workspace, word);
        /* The page has its paths from the journal, and a link may since be in their way. */
        strings_add_owned(&chosen->paths, options->by_console ? unspell(word) : real_place(path));
    }
    chosen->selection.paths = chosen->paths.count ? strings_list(&chosen->paths) : NULL;
}

/* 0 stands for the last. */
static size_t read_turn(const Options *options) {
    if (streq(options->turn, "last"))
        return 0;
    const size_t turn = strtoul(options->turn, NULL, 10);
    if (turn == 0 || options->turn[strspn(options->turn, "0123456789")])
        usage_error(options, "--turn takes a number from 1, or \"last\"");
    return turn;
}

static bool narrow_to_turn(ChosenChanges *chosen, size_t turn, Error *error) {
    Selection *selection = &chosen->selection;
    if (selection->call)
        return error_set(error, "%s is a call, and only a run has turns", selection->call);
    if (!turn_find(&(TurnLog){chosen->state_dir, chosen->workspace, selection->run}, &turn,
                   &selection->since_ms, &selection->until_ms, error))
        return false;
    chosen->title = xprintf("turn %zu of run %s", turn, selection->run);
    return true;
}

bool changes_open(ChosenChanges *chosen, const Options *options, Error *error) {
    return open_journal(chosen, options, !options->workspace, error);
}

bool changes_select(ChosenChanges *chosen, const Options *options, Error *error) {
    Selection *selection = &chosen->selection;
    const size_t ids = options->word_count - options->words_after_dashes;
    const size_t turn = options->turn ? read_turn(options) : 0;
    if (ids > 1 || (ids && options->run))
        usage_error(options, "give one id, and put -- before any paths");
    const char *id = ids ? options->words[0] : options->run;
    add_paths(chosen, options, options->words + ids);
    if (!journal_select(chosen->journal, id, selection, error)) {
        if (ids && error->code == ERROR_ABSENT && access(id, F_OK) == 0)
            return error_set(error, "%s is no call or run; put -- before a path", id);
        return !id && error->code == ERROR_ABSENT;
    }
    if (options->turn && !narrow_to_turn(chosen, turn, error))
        return false;
    if (!chosen->title)
        chosen->title =
            xprintf("%s %s", selection->call ? "call" : "run", selection->call ?: selection->run);
    return true;
}

/* A folder that came back to its path, in a new folder above, is renamed only to an undo. */
void changes_list(ChosenChanges *chosen) {
    NetChanges *changes = &chosen->changes;
    SCOPED(NetChanges) dropped = {0};
    size_t kept = 0;
    journal_net(chosen->journal, &chosen->selection, changes);
    VEC_EACH (change, changes) {
        const bool came_back = change->op == NET_RENAME && streq(change->from, change->path);
        if (came_back)
            change->op =
                version_same_content(&change->before, &change->after) ? NET_MODE : NET_MODIFY;
        if (came_back && version_same(&change->before, &change->after))
            vec_push(&dropped, *change);
        else
            changes->data[kept++] = *change;
    }
    changes->count = kept;
}

bool changes_choose(ChosenChanges *chosen, const Options *options, Error *error) {
    if (!changes_open(chosen, options, error) || !changes_select(chosen, options, error))
        return false;
    if (chosen->selection.run)
        changes_list(chosen);
    return true;
}

bool changes_choose_run(ChosenChanges *chosen, const Options *options, uint64_t since_ms,
                        Error *error) {
    if (!open_journal(chosen, options, false, error))
        return false;
    chosen->selection = (Selection){.run = options->run, .since_ms = since_ms};
    changes_list(chosen);
    return true;
}

void chosen_changes_clear(ChosenChanges *chosen) {
    net_changes_clear(&chosen->changes);
    journal_free(chosen->journal);
    strings_clear(&chosen->paths);
    free(chosen->state_dir);
    free(chosen->workspace);
    free(chosen->title);
}
