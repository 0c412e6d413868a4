/*
 * A journal's log. The input follows a sound head. It is read, folded and
 * planned as `changes` and `undo` do. Planning looks at the paths, so entries that name any outside
 * of /fuzz-workspace, which does not exist, only go through the parser.
 */
#include "protocol/base/file.h"
#include "supervisor/journal/log.h"
#include "supervisor/journal/undo/plan.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

#define WORKSPACE "/fuzz-workspace"

static bool stays_inside(Str log) {
    AUTO_FREE char *exact = fuzz_exact(log);
    LogCursor cursor;
    LogEntry entry;
    bool inside = true;
    assert(log_begin((Str){exact, log.len}, 0, &cursor, IGNORE_ERROR));
    while (log_next(&cursor, &entry)) {
        assert(entry.path[0] == '/' && !strstr(entry.path, "/../") && !strstr(entry.path, "//"));
        inside &= starts_with(entry.path, WORKSPACE "/") &&
                  (entry.type < ENTRY_RENAME || starts_with(entry.second, WORKSPACE "/"));
    }
    return inside;
}

static void store(Str log) {
    AUTO_FREE char *segment =
        xprintf(STATE_JOURNAL "/%u/%s/%.*s-1", geteuid(), journal_workspace_name(WORKSPACE).hex,
                RUN_DIGITS, digest_of(str("run")).hex);
    AUTO_FREE char *folder = path_join(fuzz_scratch(), segment);
    assert(folder_make(folder, IGNORE_ERROR));
    LIST_EACH (name, LIST(LOG_FILE, shelf_name(SHELF_FIRST), shelf_name(SHELF_LATER))) {
        AUTO_FREE char *path = path_join(segment, name);
        free(fuzz_write(path, streq(name, LOG_FILE) ? log : (Str){"\0\0\0\0\0\0\0\0content", 15}));
    }
}

static void plan_for(Journal *journal, const Selection *selection) {
    SCOPED(UndoPlan) plan = {0};
    SCOPED(Buf) json = {0}, content = {0};
    SCOPED(JsonDoc) doc = {0};
    undo_plan(journal, selection, &plan);
    VEC_EACH (change, &plan.changes) {
        assert(change->op == NET_RENAME || !version_same(&change->before, &change->after));
        assert(change == plan.changes.data || strcmp(change[-1].path, change->path) <= 0);
        buf_clear(&content);
        if (journal_content(journal, &change->before, NULL, KIB, &content, IGNORE_ERROR))
            assert(content.len == change->before.size);
    }
    buf_putc(&json, '{');
    undo_plan_json(&plan, &json);
    buf_putc(&json, '}');
    fuzz_must_parse(&doc, buf_str(&json));
}

FUZZ(input) {
    const LogHead head = {LOG_MAGIC, LOG_VERSION};
    SCOPED(Buf) log = {0};
    buf_put(&log, (Str){(const char *)&head, sizeof(head)});
    buf_put(&log, input);
    if (!stays_inside(buf_str(&log)))
        return;
    store(buf_str(&log));
    AUTO(Journal) *journal = journal_open(fuzz_scratch(), WORKSPACE, IGNORE_ERROR);
    Selection selection = {0};
    assert(journal);
    journal_select(journal, NULL, &selection, IGNORE_ERROR);
    plan_for(journal, &selection);
    selection = (Selection){.paths = LIST(WORKSPACE "/a")};
    journal_select(journal, "call", &selection, IGNORE_ERROR);
    plan_for(journal, &selection);
}
