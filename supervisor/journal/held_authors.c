#include "supervisor/journal/held_authors.h"

#define QUEUED_BYTES (64 * KIB)

Segment *held_segment(const HeldAuthor *held) {
    return held->volume->snapshots.segment;
}

HeldAuthor *held_use(HeldAuthor *held) {
    held->uses++;
    return held;
}

void held_release(HeldAuthor *held) {
    if (!held || --held->uses)
        return;
    if (--held->volume->uses == 0) {
        segment_free(held_segment(held));
        snapshots_clear(&held->volume->snapshots);
        free(held->volume);
    }
    LIST_REMOVE(held, entry);
    free((char *)held->author.run);
    free((char *)held->author.call);
    free(held);
}

bool held_choose(HeldAuthors *authors, Retention *retention, const char *workspace,
                 const JournalAuthor *author, Error *error) {
    HeldAuthor *held;
    Volume *volume = NULL;
    LIST_FOREACH(held, &authors->all, entry) {
        if (!streq(held->author.run, author->run))
            continue;
        volume = held->volume;
        if (held->author.kind == author->kind && streq(held->author.call, author->call))
            break;
    }
    if (!volume) {
        Segment *segment = segment_new(retention, workspace, author->run, error);
        if (!segment)
            return false;
        volume = NEW(Volume);
        volume->snapshots.segment = segment;
    }
    if (!held) {
        held = NEW(HeldAuthor);
        held->author = (JournalAuthor){author->kind, xstrdup(author->run), xstrdup(author->call)};
        held->number = ++authors->count;
        held->volume = volume;
        volume->uses++;
        LIST_INSERT_HEAD(&authors->all, held, entry);
    }
    held_use(held);
    held_release(authors->current);
    authors->current = held;
    return true;
}

void held_announce(const HeldAuthor *by) {
    Segment *segment = held_segment(by);
    if (segment->author != by->number)
        segment_queue(segment, ENTRY_AUTHOR, by->author.kind, NULL, by->author.run,
                      by->author.call);
    segment->author = by->number;
}

void held_queue(const HeldAuthor *by, EntryType type, unsigned detail, const Version *version,
                const char *path) {
    held_announce(by);
    segment_queue(held_segment(by), type, detail, version, path, "");
    if (held_segment(by)->queued.len > QUEUED_BYTES)
        segment_flush(held_segment(by), true, IGNORE_ERROR);
}

bool held_log_now(const HeldAuthor *by, EntryType type, bool alters, const Version *version,
                  const char *path, const char *second, bool forced, Error *error) {
    Segment *segment = held_segment(by);
    held_announce(by);
    const size_t queued = segment->queued.len;
    segment_queue(segment, type, alters, version, path, second);
    if (segment_flush(segment, forced, error))
        return true;
    buf_resize(&segment->queued, queued);
    return false;
}

void held_flush_all(HeldAuthors *authors) {
    HeldAuthor *held;
    LIST_FOREACH(held, &authors->all, entry)
    segment_flush(held_segment(held), true, IGNORE_ERROR);
}
