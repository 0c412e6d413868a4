#pragma once

#include "protocol/base/file.h"

#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

/* A descriptor from which these bytes can be read. */
static inline int stream_of(Str bytes) {
    const int fd = memfd_create("stream", MFD_CLOEXEC);
    assert(fd >= 0 && fd_write_all(fd, bytes, IGNORE_ERROR) && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}
