/* The changes that the console's page asks about. It is shown what its person's own `postern diff`
 * could show, and nothing of anyone else's journal. */
#pragma once

#include "supervisor/cli/changes/bulk.h"
#include "supervisor/cli/changes/choice.h"

typedef struct PageChoice {
    ChosenChanges chosen;
    Bulk bulk;
    size_t turns; /* that the run has */
} PageChoice;

/* `options->user` is whom the records name. Fails if the changes are not this account's to see. */
bool page_may_see(const Options *options, Error *error);
/* As changes_choose(), but an id that the journal lacks has no changes. Root becomes the journal's
 * user for good, since that user could have written anything into it. */
bool page_choose(PageChoice *choice, const Options *options, Error *error);
void page_choice_clear(PageChoice *choice);
DEFINE_SCOPED(PageChoice, page_choice_clear)

/* "file", "folder", "link" or "other". */
const char *page_type_name(mode_t mode);
/* Adds a quoted path, from the workspace if it lies there. */
void page_put_path(Buf *out, const ChosenChanges *chosen, const char *path);
