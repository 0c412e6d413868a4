/* monitor-small_files COUNT create|both: makes that many files of 1 KiB, 100 to a folder, and with
 * "both" deletes them afterwards. */
#include "protocol/base/log.h"
#include "protocol/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PER_FOLDER 100

static bool create(const char *folder, const char *file, unsigned long index) {
    static const char content[KIB] = "small";
    if (index % PER_FOLDER == 0 && mkdir(folder, 0777) < 0)
        return false;
    AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return write(fd, content, sizeof(content)) == sizeof(content);
}

static bool delete (const char *folder, const char *file, unsigned long index) {
    return unlink(file) == 0 && ((index + 1) % PER_FOLDER || rmdir(folder) == 0);
}

static void for_each(unsigned long count, bool (*work)(const char *, const char *, unsigned long)) {
    for (unsigned long i = 0; i < count; i++) {
        AUTO_FREE char *folder = xprintf("folder-%lu", i / PER_FOLDER);
        AUTO_FREE char *file = xprintf("%s/file-%lu.txt", folder, i);
        if (!work(folder, file, i))
            log_fatal("%s: %s", file, strerror(errno));
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        log_fatal("usage: monitor-small_files COUNT create|both");
    for_each(strtoul(argv[1], NULL, 10), create);
    if (streq(argv[2], "both"))
        for_each(strtoul(argv[1], NULL, 10), delete);
    return 0;
}
