/* git's index, and after "SHARED" the shared index of a split one. No read leaves either, and the
 * shared one is asked for by a plain name. */
#include "supervisor/launcher/plan/git_index.h"
#include "tests/fuzz/fuzz.h"

static Str give_shared(void *shared, const char *name) {
    assert(starts_with(name, "sharedindex.") && !strchr(name, '/'));
    return *(Str *)shared;
}

FUZZ(input) {
    const Str own = fuzz_take_until(&input, "SHARED");
    AUTO_FREE char *own_bytes = fuzz_exact(own);
    AUTO_FREE char *shared_bytes = fuzz_exact(input);
    Tracked files[] = {{".env"}, {"api/.env"}};
    git_index_find((Str){own_bytes, own.len}, give_shared, &(Str){shared_bytes, input.len}, files,
                   COUNT(files));
    assert(streq(files[0].name, ".env") && streq(files[1].name, "api/.env"));
}
