/*
 * A renamed folder's inventory. The input is parsed, and is then folded as `diff` does, as that of
 * /fuzz-workspace/old, which became /fuzz-workspace/new. Neither exists.
 */
#include "supervisor/journal/inventory.h"
#include "protocol/base/file.h"
#include "supervisor/journal/format.h"
#include "supervisor/journal/net.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

#define WORKSPACE "/fuzz-workspace"
#define OLD WORKSPACE "/old"
#define NEW_NAME WORKSPACE "/new"

static size_t count_items(Str inventory) {
    AUTO_FREE char *exact = fuzz_exact(inventory);
    Str rest = {exact, inventory.len};
    size_t count = 0;
    Version version;
    for (const char *path; (path = inventory_next(&rest, &version)); count++) {
        assert(version_has_content(&version) && !version.shelf && journal_path_is_plain(path));
        assert(path > exact && path + strlen(path) + 1 == rest.data);
        assert(rest.data + rest.len == exact + inventory.len);
    }
    return count;
}

static void put_entry(Buf *log, EntryType type, const Version *version, const char *first,
                      const char *second) {
    const EntryHead head = {sizeof(head) + sizeof(*version) + strlen(first) + strlen(second) + 2,
                            type, true, .order = log->len};
    buf_put(log, (Str){(const char *)&head, sizeof(head)});
    buf_put(log, (Str){(const char *)version, sizeof(*version)});
    buf_put(log, (Str){first, strlen(first) + 1});
    buf_put(log, (Str){second, strlen(second) + 1});
}

static void store(const char *name, const Buf *bytes) {
    AUTO_FREE char *segment =
        xprintf(STATE_JOURNAL "/%u/%s/%.*s-1", geteuid(), journal_workspace_name(WORKSPACE).hex,
                RUN_DIGITS, digest_of(str("run")).hex);
    AUTO_FREE char *folder = path_join(fuzz_scratch(), segment);
    AUTO_FREE char *path = path_join(segment, name);
    assert(folder_make(folder, IGNORE_ERROR));
    free(fuzz_write(path, buf_str(bytes)));
}

static void store_rename(Str inventory) {
    SCOPED(Buf) log = {0}, shelf = {0};
    Version folder = {.mode = S_IFDIR | 0755, .inode = 1};
    buf_put(&log, (Str){(const char *)&(LogHead){LOG_MAGIC, LOG_VERSION}, sizeof(LogHead)});
    put_entry(&log, ENTRY_AUTHOR, &folder, "run", "call");
    put_entry(&log, ENTRY_RENAME, &folder, OLD, NEW_NAME);
    folder.shelf = SHELF_LATER;
    folder.offset = sizeof(ShelfFloor);
    folder.size = inventory.len;
    put_entry(&log, ENTRY_AFTER, &folder, NEW_NAME, "");
    buf_put(&shelf, (Str){(const char *)&(ShelfFloor){0}, sizeof(ShelfFloor)});
    buf_put(&shelf, inventory);
    store(LOG_FILE, &log);
    store(shelf_name(SHELF_LATER), &shelf);
}

FUZZ(input) {
    const size_t items = count_items(input);
    SCOPED(NetChanges) changes = {0};
    store_rename(input);
    AUTO(Journal) *journal = journal_open(fuzz_scratch(), WORKSPACE, IGNORE_ERROR);
    journal_net_by_file(journal, &(Selection){.run = "run"}, &changes);
    assert(changes.count > (items > 0) && changes.count <= items + 1);
    VEC_EACH (change, &changes) {
        assert(change->op == NET_RENAME);
        assert(path_within(change->path, NEW_NAME) && path_within(change->from, OLD));
        assert(streq(change->path + strlen(NEW_NAME), change->from + strlen(OLD)));
    }
}
