/* protocol-spawn COUNT COMMAND... runs a command that often, and prints each time in microseconds.
 */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3)
        log_fatal("usage: protocol-spawn COUNT COMMAND...");
    for (unsigned long left = strtoul(argv[1], NULL, 10); left > 0; left--) {
        pid_t pid;
        int status;
        uint64_t start = clock_us();
        if (posix_spawnp(&pid, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
            waitpid(pid, &status, 0) != pid || status != 0)
            log_fatal("%s failed", argv[2]);
        printf("%llu\n", (unsigned long long)(clock_us() - start));
    }
    return 0;
}
