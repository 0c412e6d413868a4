/*
 * auditd-fill FOLDER COUNT BATCH [BUSY] writes an audit log as auditd would: a call each second up
 * to now, BATCH to a commit. Whatever the size, 20 calls are "rare" in each field. Then the run
 * "busy" starts BUSY programs, and changes as many files.
 */
#include "auditd/store/write_queue.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"

#include <stdio.h>
#include <unistd.h>

#define RARE_CALLS 20
#define CALLS_IN_A_RUN 200
#define CHANGES_IN_A_RECORD 100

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

static void put_program(Buf *out, unsigned number) {
    buf_printf(out,
               "{\"action\":\"start\",\"program\":\"/usr/bin/tool%u\",\"arguments\":[\"-c\","
               "\"src/file%u.c\"],\"cwd\":\"/srv/app\"}",
               number % 30, number);
}

static void put_changes(Buf *out, unsigned first) {
    SCOPED(Buf) targets = {0};
    buf_puts(out, "{\"action\":\"write\",\"changes\":[");
    for (unsigned number = first; number < first + CHANGES_IN_A_RECORD; number++) {
        AUTO_FREE char *path =
            xprintf("/srv/app/out%u/part%u/%u.o", number % 7, number % 90, number);
        const char *comma = number > first ? "," : "";
        buf_printf(out, "%s{\"op\":\"create\",\"path\":\"%s\",\"after\":\"%s\"}", comma, path,
                   digest_of(str(path)).hex);
        buf_printf(&targets, "%s\"%s\"", comma, path);
    }
    buf_printf(out, "],\"side_effect\":{\"type\":\"file_write\",\"target\":[%s]}}",
               buf_text(&targets));
}

static bool add_busy_run(WriteQueue *write_queue, unsigned busy, unsigned batch, Error *error) {
    Author author = {.origin = 2};
    const Uuid id = uuid_new();
    const unsigned count = busy + busy / CHANGES_IN_A_RECORD;
    for (unsigned number = 1; number <= count; number++) {
        SCOPED(Buf) fields = {0};
        if (number <= busy)
            put_program(&fields, number);
        else
            put_changes(&fields, (number - busy) * CHANGES_IN_A_RECORD);
        const Message_record record = {.serial = number,
                                       .time = clock_wall_ms(),
                                       .event = number <= busy ? "exec" : "change",
                                       .user = "ci",
                                       .workspace = "/srv/app",
                                       .run = "busy",
                                       .call_id = id.text,
                                       .caller = "",
                                       .fields = buf_str(&fields)};
        if (!write_queue_add_record(write_queue, &author, &record, error) ||
            ((number % batch == 0 || number == count) && !write_queue_commit(write_queue, error)))
            return false;
    }
    return true;
}

static bool fill(unsigned count, unsigned batch, unsigned busy, Error *error) {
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
    return add_busy_run(&write_queue, busy, batch, error);
}

int main(int argc, char **argv) {
    Error error;
    unsigned batch = argc == 4 || argc == 5 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
    if (!batch || chdir(argv[1]) < 0)
        log_fatal("usage: auditd-fill FOLDER COUNT BATCH [BUSY]");
    unsigned busy = argc == 5 ? (unsigned)strtoul(argv[4], NULL, 10) : 0;
    if (!fill((unsigned)strtoul(argv[2], NULL, 10), batch, busy, &error))
        log_fatal("%s", error.text);
    return 0;
}
