#include "tests/fuzz/fuzz.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

Str fuzz_take(Str *rest, size_t max) {
    Str taken = {rest->data, MIN(max, rest->len)};
    *rest = (Str){rest->data + taken.len, rest->len - taken.len};
    return taken;
}

Str fuzz_take_until(Str *rest, const char *separator) {
    const char *found = memmem(rest->data, rest->len, separator, strlen(separator));
    Str taken = fuzz_take(rest, found ? (size_t)(found - rest->data) : rest->len);
    fuzz_take(rest, strlen(separator));
    return taken;
}

char *fuzz_exact(Str bytes) {
    char *copy = xalloc(MAX(bytes.len, 1));
    return bytes.len ? memcpy(copy, bytes.data, bytes.len) : copy;
}

const Json *fuzz_must_parse(JsonDoc *doc, Str text) {
    Error error;
    const Json *root = json_parse_deep(doc, text, JSON_MAX_DEPTH + 8, &error);
    if (!root) {
        log_line("%s, at byte %zu of %.*s", error.text, doc->fault_at, STR_FORMAT(text));
        abort();
    }
    return root;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *walk UNUSED) {
    return remove(path);
}

static void remove_scratch(void) {
    nftw(fuzz_scratch(), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_scratch(void) {
    static char *scratch;
    if (!scratch) {
        char template[] = "/tmp/postern-fuzz-XXXXXX";
        scratch = must(realpath(must(mkdtemp(template)), NULL));
        atexit(remove_scratch);
    }
    return scratch;
}

char *fuzz_write(const char *name, Str bytes) {
    Error error;
    char *path = xprintf("%s/%s", fuzz_scratch(), name);
    remove(path); /* some file systems flush a file that is truncated and rewritten */
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !fd_write_all(fd, bytes, &error))
        log_fatal("cannot write %s", path);
    return path;
}

size_t fuzz_count_descriptors(void) {
    size_t count = 0;
    DIR *open_ones = must(opendir("/proc/self/fd"));
    while (readdir(open_ones))
        count++;
    closedir(open_ones);
    return count;
}
