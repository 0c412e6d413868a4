#include "protocol/base/scratch.h"

#include "protocol/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int scratch_open(Error *error) {
    const char *folder = getenv("TMPDIR");
    folder = folder && folder[0] ? folder : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    AUTO_FREE char *path = path_join(folder, "postern-XXXXXX");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        error_set(error, "cannot make a file in %s: %s" SCRATCH_ADVICE, folder, strerror(errno));
    else
        unlink(path);
    return fd;
}
