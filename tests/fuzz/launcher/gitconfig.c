/* A repository's git config: nothing before a key that names a program can make it pass as inert.
 */
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "tests/fuzz/fuzz.h"

FUZZ(input) {
    SCOPED(Buf) text = {0};
    buf_put(&text, input);
    AUTO_FREE char *plain = fuzz_write("plain", buf_str(&text));
    bool inert = gitconfig_is_inert(plain, NULL);
    assert(gitconfig_is_inert(plain, "module") || !inert);

    buf_puts(&text, "\n[core]\n\tfsmonitor = program\n");
    AUTO_FREE char *armed = fuzz_write("armed", buf_str(&text));
    assert(!gitconfig_is_inert(armed, "module"));
}
