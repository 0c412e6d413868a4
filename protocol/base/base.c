#include "protocol/base/base.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* glibc's malloc() keeps freed blocks of up to this size at hand. Its calloc() does not use them.
 */
#define MAX_CACHED_BYTES 1024

static void error_compose(Error *error, const char *cause, const char *format, va_list args)
    PRINTF(3, 0);

static void error_compose(Error *error, const char *cause, const char *format, va_list args) {
    Error composed; /* an argument may point into `error` */
    vsnprintf(composed.text, sizeof(composed.text), format, args);
    size_t used = strlen(composed.text);
    if (cause && used + 3 < sizeof(composed.text))
        snprintf(composed.text + used, sizeof(composed.text) - used, ": %.*s",
                 (int)(sizeof(composed.text) - used - 3), cause);
    composed.code = ERROR_OTHER;
    *error = composed;
}

bool error_set(Error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_compose(error, NULL, format, args);
    va_end(args);
    return false;
}

bool error_set_code(Error *error, ErrorCode code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_compose(error, NULL, format, args);
    va_end(args);
    error->code = code;
    return false;
}

bool error_errno(Error *error, const char *format, ...) {
    int saved = errno;
    va_list args;
    va_start(args, format);
    error_compose(error, strerror(saved), format, args);
    va_end(args);
    if (saved == ENOSPC || saved == EDQUOT || saved == EFBIG)
        error->code = ERROR_NO_SPACE;
    errno = saved;
    return false;
}

bool error_prefix(Error *error, const char *format, ...) {
    const Error cause = *error;
    va_list args;
    va_start(args, format);
    error_compose(error, cause.text, format, args);
    va_end(args);
    error->code = cause.code;
    return false;
}

void *must(void *allocated) {
    if (!allocated) {
        fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
        abort();
    }
    return allocated;
}

void *xalloc(size_t size) {
    if (size > MAX_CACHED_BYTES)
        return must(calloc(1, size));
    void *memory = must(malloc(MAX(size, 1)));
    explicit_bzero(memory, size); /* a memset() would be turned back into calloc() */
    return memory;
}

void *xrealloc(void *memory, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(MAX(count, 1), size, &bytes))
        return must(NULL);
    return must(memory ? realloc(memory, bytes) : malloc(bytes));
}

char *xstrdup(const char *text) {
    return must(strdup(text));
}

char *xprintf(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return must(length < 0 ? NULL : text);
}

void close_fd(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(steal_fd(fd));
    errno = saved;
}

int steal_fd(int *fd) {
    int stolen = *fd;
    *fd = -1;
    return stolen;
}
