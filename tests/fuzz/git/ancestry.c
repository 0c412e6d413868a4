/* A line "OLD NEW REF", then the commits that a sandbox offers. They never lead to an id that none
 * of them names. */
#include "supervisor/git/gate/ancestry.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/git/stream.h"

FUZZ(input) {
    AUTO_FREE char *line = str_dup(fuzz_take_until(&input, "\n"));
    AUTO_CLOSE int commits = stream_of(input);
    RefUpdate update;
    if (ref_update_parse(&update, line) && ancestry_is_proven(&update, commits))
        assert(streq(update.old_id, update.new_id) ||
               memmem(input.data, input.len, update.old_id, strlen(update.old_id)));
}
