/* Two versions of a repository's config, with "\n====\n" between them. Nothing before a setting
 * that runs a program can make it pass as plain. */
#include "supervisor/monitor/guard/git_config.h"
#include "tests/fuzz/fuzz.h"

static bool never(const void *context UNUSED, const char *value UNUSED) {
    return false;
}

FUZZ(input) {
    const GitConfigContext context = {false, never, never};
    const Str old = fuzz_take_until(&input, "\n====\n");
    SCOPED(Strings) added = {0};
    SCOPED(Buf) armed = {0};
    free(git_config_compare(old, input, &context));
    git_config_new_remotes(old, input, &added);
    LIST_EACH (name, strings_list(&added))
        assert(!strchr(name, ':'));

    buf_put(&armed, input);
    buf_puts(&armed, "\n\n[core]\n\tfsmonitor = program\n");
    AUTO_FREE char *objection = git_config_compare(input, buf_str(&armed), &context);
    assert(objection);
}
