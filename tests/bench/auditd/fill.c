/*
 * auditd-fill FOLDER COUNT BATCH writes an audit log as auditd would: a call each second up to now,
 * BATCH to a commit. Whatever the size, 20 calls are "rare" in each field.
 */
#include "auditd/store/write_queue.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"

#include <stdio.h>
#include <unistd.h>

#define RARE_CALLS 20
#define CALLS_IN_A_RUN 200

static void put_fields(Buf *out, unsigned number, bool rare) {
    static const char *const tools[] = {"read_file", "write_file", "search", "edit_file", "list"};
    unsigned mixed = number * 2654435761U >> 8;
    bool writes = number % 5 % 2;
    AUTO_FREE char *path =
        xprintf("%s/part%u/file%u.c", rare ? "rare" : "src", mixed % 40, mixed % 2000);
    Digest hash = digest_of(str(path));
    buf_printf(
        out,
        "{\"client_type\":\"bench\",\"server\":\"%s\",\"tool_name\":\"%s\",\"tool_hash\":"
        "\"%s\",\"view_hash\":\"%s\",\"tool_args\":{\"path\":\"%s\"},\"attempt\":1,"
        "\"permission_check\":{\"tool_allowed\":true,\"data_allowed\":true,\"decided_by\":"
        "\"rule\",\"rule\":\"config.json:12\"%s},\"result\":{\"status\":\"%s\",\"sent\":true,"
        "\"duration_ms\":%u.%03u,\"output_summary\":\"Done.\",\"bytes\":120,\"sha256\":\"%s\"},"
        "\"side_effect\":{\"type\":\"%s\",\"target\":[\"/srv/app/%s\"]}}",
        rare ? "rare" : "files", rare ? "rare" : tools[number % 5], hash.hex, hash.hex, path,
        rare ? ",\"approver\":\"rare\"" : "", rare ? "timeout" : "ok", mixed % 300, mixed % 1000,
        hash.hex,
        rare     ? "file_delete"
        : writes ? "file_write"
                 : "none",
        path);
}

static bool fill(unsigned count, unsigned batch, Error *error) {
    Author author = {.origin = 1};
    SCOPED(WriteQueue) write_queue = {0};
    uint64_t start = clock_wall_ms() - (uint64_t)count * 1000;
    if (!write_queue_open(&write_queue, error))
        return false;
    for (unsigned number = 1; number <= count; number++) {
        bool rare = number % MAX(count / RARE_CALLS, 1) == 0;
        SCOPED(Buf) fields = {0};
        AUTO_FREE char *run = xprintf("run-%u", number / CALLS_IN_A_RUN);
        Uuid id = uuid_new();
        put_fields(&fields, number, rare);
        const Message_record record = {.serial = number,
                                       .time = start + (uint64_t)number * 1000,
                                       .event = "call",
                                       .user = rare ? "rare" : "ci",
                                       .workspace = rare ? "/rare" : "/srv/app",
                                       .run = run,
                                       .call_id = id.text,
                                       .caller = "",
                                       .fields = buf_str(&fields)};
        if (!write_queue_add_record(&write_queue, &author, &record, error) ||
            ((number % batch == 0 || number == count) && !write_queue_commit(&write_queue, error)))
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    Error error;
    unsigned batch = argc == 4 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
    if (!batch || chdir(argv[1]) < 0)
        log_fatal("usage: auditd-fill FOLDER COUNT BATCH");
    if (!fill((unsigned)strtoul(argv[2], NULL, 10), batch, &error))
        log_fatal("%s", error.text);
    return 0;
}
