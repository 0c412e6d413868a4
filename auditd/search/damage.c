#include "auditd/search/damage.h"

#include "protocol/ipc/control.h"

void damage_clear(Damage *damage) {
    vec_clear(&damage->lost);
    salvage_free(damage->salvage);
    *damage = (Damage){0};
}

void damage_note(Damage *damage, const char *cause) {
    if (damage->found)
        return;
    damage->found = true;
    damage->changes++;
    error_set(&damage->cause, "%s", cause);
}

/* The first range that reaches `seq`, touches it or lies after it. */
static size_t place_of(const Damage *damage, int64_t seq) {
    size_t low = 0, high = damage->lost.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (damage->lost.data[middle].last + 1 < seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void damage_lose(Damage *damage, int64_t seq) {
    size_t place = place_of(damage, seq), count = damage->lost.count;
    damage->changes++;
    if (place == count || damage->lost.data[place].first > seq + 1) {
        vec_push(&damage->lost, (SeqRange){0});
        SeqRange *added = &damage->lost.data[place];
        memmove(added + 1, added, (count - place) * sizeof(*added));
        *added = (SeqRange){seq, seq};
        return;
    }
    SeqRange *range = &damage->lost.data[place];
    *range = (SeqRange){MIN(range->first, seq), MAX(range->last, seq)};
    if (place + 1 < count && range[1].first == range->last + 1) {
        range->last = range[1].last;
        vec_remove(&damage->lost, place + 1);
    }
}

Salvage *damage_salvage(Damage *damage, Database *audit_log) {
    if (damage->may_salvage && !damage->salvage)
        damage->salvage = salvage_new(audit_log);
    return damage->salvage;
}

void damage_describe(const Damage *damage, Buf *out) {
    const SeqRange *lost = damage->lost.data;
    bool one = damage->lost.count == 1 && lost->first == lost->last;
    buf_printf(out, STORE_LOG " is damaged (%s): ", damage->cause.text);
    VEC_EACH (range, &damage->lost) {
        buf_puts(out, range > lost ? ", " : one ? "record " : "records ");
        buf_printf(out, "%lld", (long long)range->first);
        if (range->last > range->first)
            buf_printf(out, " to %lld", (long long)range->last);
    }
    buf_puts(out, damage->lost.count ? " cannot be read" : "no record was found to be lost");
    buf_puts(out, damage->end_unknown ? ", but the end of the log is unknown" : "");
}
