/* Exposed names: unique within a run, valid for every agent, and the same from run to run. */
#include "broker/daemon/catalog/builtin.h"
#include "broker/daemon/run/run.h"

#include <ctype.h>
#include <stdio.h>

#define TAG_BYTES 8
#define STEM_BYTES (NAME_MAX_BYTES - TAG_BYTES - 1)

static char fitting(char byte) {
    return isalnum((unsigned char)byte) || byte == '-' ? byte : '_';
}

/* The start of prefix and tool, with what does not fit replaced. True if that changed nothing. */
static bool spell(Name *name, const char *prefix, const char *tool) {
    size_t len = 0;
    bool exact = true;
    *name = (Name){0};
    LIST_EACH (part, LIST(prefix, tool)) {
        for (const char *at = part; *at; at++) {
            if (len == NAME_MAX_BYTES)
                return false;
            name->text[len++] = fitting(*at);
            exact &= fitting(*at) == *at;
        }
    }
    return exact;
}

static Name name_tagged(const char *prefix, const char *tool, const char *salt) {
    Name stem, name;
    spell(&stem, prefix, tool);
    snprintf(name.text, sizeof(name.text), "%.*s_%.*s", STEM_BYTES, stem.text, TAG_BYTES,
             DIGEST_OF(str(prefix), str(tool), str(salt)).hex);
    return name;
}

Name name_usual(const char *prefix, const char *tool) {
    Name name;
    return spell(&name, prefix, tool) ? name : name_tagged(prefix, tool, "");
}

bool name_may_be_from(const char *name, const char *prefix) {
    for (size_t i = 0; prefix[i] && i < STEM_BYTES; i++)
        if (name[i] != fitting(prefix[i]))
            return false;
    return true;
}

bool prefixes_may_clash(const char *a, const char *b) {
    for (size_t i = 0; a[i] && b[i] && i < STEM_BYTES; i++)
        if (fitting(a[i]) != fitting(b[i]))
            return false;
    return true;
}

static bool claim(RunTool *entry, Name name) {
    Map *taken = &entry->run_server->run->by_name;
    if (builtin_named(name.text) != BUILTIN_NONE || map_get(taken, str(name.text)))
        return false;
    entry->name = name;
    map_put(taken, str(name.text), entry);
    return true;
}

void names_assign(RunServer *run_server) {
    Name name;
    /* Names that fit go first, so that a made one never takes the place of a real one. */
    VEC_EACH (entry, &run_server->entries)
        if (spell(&name, run_server->prefix, entry->tool->name))
            claim(entry, name);
    VEC_EACH (entry, &run_server->entries) {
        if (entry->name.text[0] || claim(entry, name_usual(run_server->prefix, entry->tool->name)))
            continue;
        for (unsigned round = 0; !entry->name.text[0]; round++) {
            AUTO_FREE char *salt = xprintf("%s %u", run_server->name, round);
            claim(entry, name_tagged(run_server->prefix, entry->tool->name, salt));
        }
    }
}
