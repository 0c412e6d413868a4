/* A submodule's URL, a newline, and its parent's. No host reads as an option of ssh. */
#include "supervisor/git/wire/address.h"
#include "tests/fuzz/fuzz.h"

FUZZ(input) {
    AUTO_FREE char *text = str_dup(fuzz_take_until(&input, "\n"));
    AUTO_FREE char *parent = str_dup(input);
    AUTO_FREE char *whole = git_url_below(parent, text);
    SCOPED(GitUrl) url = {0};
    if (!git_url_parse(&url, whole, "/work"))
        return;
    AUTO_FREE char *address = git_url_address(&url);
    assert(address[0] != '-');
    assert(url.scheme != GIT_SCHEME_LOCAL || (address[0] == '/' && !strstr(address, "/../")));
}
