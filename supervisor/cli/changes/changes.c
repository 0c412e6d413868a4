/* `postern changes`. */
#include "supervisor/cli/changes/change_list.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

int changes_main(const Options *options) {
    SCOPED(ChosenChanges) chosen = {0};
    SCOPED(ChangeList) list = {0};
    SCOPED(Buf) json = {0};
    Error error;
    if (!changes_choose(&chosen, options, &error))
        return fail(&error);
    if (options->json) {
        change_list_put_json(&json, &chosen);
        print_json(buf_str(&json));
    } else if (chosen.changes.count == 0) {
        say("No changes in %s%s.", chosen.title ?: chosen.workspace,
            chosen.paths.count ? " to those paths" : "");
    } else {
        change_list_make(&list, &chosen);
        say("Changes of %s: %s", chosen.title, list.counts);
        change_list_print(&list);
    }
    return EXIT_SUCCESS;
}
