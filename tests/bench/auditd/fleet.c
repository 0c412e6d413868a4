/* Prints the feed of MACHINES machines that take turns to send RECORDS records in all. One message
 * in a hundred comes twice. */
#include "auditd/proof/checkpoint.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/json/splice.h"

#include <stdio.h>

#define CHECKPOINT_EVERY 256

typedef struct Machine {
    char id[64];
    Signer *signer;
    Tree tree;
} Machine;

static void print_checkpoint(const Machine *machine) {
    SCOPED(Buf) note = {0};
    SCOPED(Buf) message = {0};
    checkpoint_sign(&note, machine->signer, machine->id, &machine->tree);
    buf_puts(&message, "{\"event\":\"checkpoint\"");
    json_add_number(&message, "size", (uint64_t)machine->tree.size);
    json_add_string(&message, "note", buf_str(&note));
    json_add_text(&message, "log_id", machine->id);
    json_add_text(&message, "key", key_format(signer_key(machine->signer)).text);
    printf("%s}\n", buf_text(&message));
}

static void print_record(Machine *machine, long number, bool twice) {
    SCOPED(Buf) line = {0};
    Uuid id = uuid_new();
    buf_printf(
        &line,
        "{\"seq\":%lld,\"event\":\"call\",\"event_id\":\"%s\",\"timestamp\":\"%s\","
        "\"workspace\":\"/srv/app\",\"session_id\":\"run-1\",\"call_id\":\"%s\","
        "\"user\":\"dev\",\"schema_version\":1,\"log_id\":\"%s\",\"host\":\"machine-%ld\","
        "\"server\":\"files\",\"tool_name\":\"read_file\",\"tool_hash\":\"%064d\","
        "\"tool_args\":{\"path\":\"src/main.c\"},\"permission_check\":{\"tool_allowed\":true,"
        "\"data_allowed\":true,\"decided_by\":\"rule\"},\"side_effect\":{\"type\":\"none\"},"
        "\"result\":{\"status\":\"ok\",\"sent\":true,\"duration_ms\":1.5,\"sha256\":\"%064d\"}}",
        (long long)machine->tree.size + 1, id.text, timestamp_format(clock_wall_ms()).text, id.text,
        machine->id, number, 0, 0);
    tree_add(&machine->tree, leaf_hash(buf_str(&line)));
    for (int copies = twice ? 2 : 1; copies > 0; copies--)
        puts(buf_text(&line));
}

int main(int argc, char **argv) {
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count <= 0) {
        fputs("usage: auditd-fleet MACHINES RECORDS\n", stderr);
        return 2;
    }
    long records = strtol(argv[2], NULL, 10);
    AUTO_FREE Machine *machines = xalloc((size_t)count * sizeof(Machine));
    for (long i = 0; i < count; i++) {
        uint8_t secret[ED25519_KEY_BYTES];
        random_fill(secret, sizeof(secret));
        machines[i].signer = signer_new(secret);
        snprintf(machines[i].id, sizeof(machines[i].id), "postern/%s", uuid_new().text);
    }
    for (long i = 0; i < records; i++) {
        Machine *machine = &machines[i % count];
        print_record(machine, i % count, i % 100 == 0);
        if (machine->tree.size % CHECKPOINT_EVERY == 0 || i >= records - count)
            print_checkpoint(machine);
    }
    for (long i = 0; i < count; i++)
        signer_free(machines[i].signer);
    return 0;
}
