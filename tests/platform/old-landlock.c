/*
 * `./dev kernels` links this into a build of its own, with --wrap=syscall. It turns the errno of
 * tests/fixtures/launcher/as-linux.c into the answer that an older kernel would give.
 */
#include "tests/platform/old-landlock.h"

#include <errno.h>
#include <sys/syscall.h>

long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
    const long result = __real_syscall(number, a, b, c, d, e, f);
    return number == SYS_landlock_create_ruleset && result < 0 && errno > LANDLOCK_ERRNO
               ? errno - LANDLOCK_ERRNO
               : result;
}
