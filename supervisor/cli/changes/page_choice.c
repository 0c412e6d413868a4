#include "supervisor/cli/changes/page_choice.h"

#include "protocol/ipc/control.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/changes/change_list.h"
#include "supervisor/cli/changes/spelling.h"
#include "supervisor/cli/changes/turns.h"
#include "supervisor/journal/account.h"

#include <pwd.h>
#include <unistd.h>

/* The kernel keeps users out of each other's journals. But two users who share a folder can each
 * have a run of one name there, and the one's changes must not pass for the other's. */
bool page_may_see(const Options *options, Error *error) {
    const struct passwd *account =
        options->user && state_is_system(options->state_dir) ? getpwnam(options->user) : NULL;
    if (account && account->pw_uid != geteuid() &&
        account->pw_uid != journal_user(options->workspace, NULL))
        return error_set(error, "only %s can see or undo these changes%s", options->user,
                         geteuid() ? "" : ", since the workspace is another user's");
    return access(options->workspace, R_OK | X_OK) == 0 ||
           error_errno(error, "cannot look into %s", options->workspace);
}

bool page_choose(PageChoice *choice, const Options *options, Error *error) {
    ChosenChanges *chosen = &choice->chosen;
    if (!page_may_see(options, error) || !changes_open(chosen, options, error))
        return false;
    if (!changes_select(chosen, options, error))
        return error->code == ERROR_ABSENT;
    uint64_t since_ms, until_ms;
    if (!turn_find(&(TurnLog){chosen->state_dir, chosen->workspace, chosen->selection.run},
                   &choice->turns, &since_ms, &until_ms, error))
        return false;
    if (journal_user(chosen->workspace, NULL) != geteuid()) {
        AUTO_CLOSE int folder = journal_enter(chosen->state_dir, chosen->workspace, error);
        if (folder < 0)
            return false;
    }
    changes_list(chosen);
    bulk_find(&choice->bulk, chosen->workspace, &chosen->changes, chosen->selection.paths);
    return true;
}

void page_choice_clear(PageChoice *choice) {
    bulk_clear(&choice->bulk);
    chosen_changes_clear(&choice->chosen);
}

const char *page_type_name(mode_t mode) {
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
}

void page_put_path(Buf *out, const ChosenChanges *chosen, const char *path) {
    json_put_spelt(out, str(path_in_workspace(path, chosen->workspace)));
}
