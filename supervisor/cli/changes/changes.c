/* `postern changes`. */
#include "supervisor/cli/changes/listing.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

int changes_main(const Options *options) {
    SCOPED(ChosenChanges) chosen = {0};
    SCOPED(Listing) listing = {0};
    SCOPED(Buf) json = {0};
    Error error;
    if (!changes_choose(&chosen, options, &error))
        return fail(&error);
    if (options->json) {
        listing_put_json(&json, &chosen);
        print_json(buf_str(&json));
    } else if (chosen.changes.count == 0) {
        say("No changes in %s%s.", chosen.title ?: chosen.workspace,
            chosen.paths.count ? " to those paths" : "");
    } else {
        listing_make(&listing, &chosen);
        say("Changes of %s: %s", chosen.title, listing.counts);
        listing_print(&listing);
    }
    return EXIT_SUCCESS;
}
