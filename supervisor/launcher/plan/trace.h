/* realpath(), but it tells which links it followed and how far it got. */
#pragma once

#include "protocol/base/file.h"

#include <sys/stat.h>

typedef struct Trace {
    char *path;   /* real as far as it exists, and as spelt from there */
    int problem;  /* 0, or the errno that ended the walk */
    size_t known; /* after EACCES, the length of the part of `path` that exists */
    struct stat status;
    Strings links, targets; /* where each link really is, and what it says */
} Trace;

/* `path` is absolute. False if it does not lead to a file. */
bool trace_path(Trace *trace, const char *path);
void trace_clear(Trace *trace);
DEFINE_SCOPED(Trace, trace_clear)
