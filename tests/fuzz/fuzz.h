/* What fuzz targets share. A target states its invariants with assert(). */
#pragma once

#include "protocol/json/splice.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Followed by the body of a target, in which `input` is a Str. */
#define FUZZ(input)                                                                                \
    static void fuzz_one(Str);                                                                     \
    int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {                                \
        fuzz_one((Str){(const char *)bytes, size});                                                \
        return 0;                                                                                  \
    }                                                                                              \
    static void fuzz_one(Str input)

/* Takes what comes before the first `separator`, or all of it. */
Str fuzz_take_until(Str *rest, const char *separator);
/* Takes at most `max` bytes. */
Str fuzz_take(Str *rest, size_t max);
/* A copy with nothing after it, so that reading one byte too many is caught. */
char *fuzz_exact(Str bytes);
/* Parses text that Postern wrote, which must be JSON. */
const Json *fuzz_must_parse(JsonDoc *doc, Str text);

/* A real path. The folder is made on the first call, and removed on exit. */
const char *fuzz_scratch(void);
/* Writes a file in that folder, and returns its path. */
char *fuzz_write(const char *name, Str bytes);

/* Goes up by one for each descriptor that is open, so that a leak shows. */
size_t fuzz_count_descriptors(void);
