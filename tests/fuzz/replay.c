/* Stands in for libFuzzer: runs a target once on each file named. */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 2)
        log_fatal("name the inputs to replay");
    for (int i = 1; i < argc; i++) {
        Error error;
        SCOPED(Buf) file = {0};
        if (!file_read(argv[i], 16 * MIB, &file, &error))
            log_fatal("%s", error.text);
        fprintf(stderr, "%s\n", argv[i]);
        AUTO_FREE char *input = fuzz_exact(buf_str(&file));
        LLVMFuzzerTestOneInput((const uint8_t *)input, file.len);
    }
    return 0;
}
