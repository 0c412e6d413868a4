/*
 * What a command is to have beyond its sandbox, as far as that is known before it starts: the
 * folders that it names or plainly writes, those that people have saved, or no sandbox at all.
 *
 * It can only tighten a ruling. What is denied stays denied, and what is new needs a person.
 */
#pragma once

#include "protocol/ipc/store.h"
#include "protocol/policy/order.h"
#include "protocol/shell/command.h"

#define MAX_WIDENING_FOLDERS 16

/* The folders of the saved answers that hold in one scope. A zeroed one is empty. */
typedef struct SavedFolders {
    Strings read, write, grant_ids;
} SavedFolders;

/* False if no scope at all has one. */
bool saved_folders_read(SavedFolders *saved, const StoreEntry *entries, size_t count,
                        const char *scope);
void saved_folders_clear(SavedFolders *saved);

typedef struct WideningAsk {
    const Message_command_judge *request;
    const Config *config;
    const WorkspaceContext *ctx;
    const Protections *protections;
    const SavedFolders *saved;
} WideningAsk;

/* A zeroed one is none. Its lists are those of `command_verdict`. */
typedef struct Widening {
    bool outside;
    Strings read, write, beyond;
    Strings new_read, new_write; /* what `beyond` says */
    char *limit, *limit_detail;  /* why it is never offered */
    bool by_guardrail;
} Widening;

/* Adds the folders to the command's own paths, so that rules about paths see them. */
void widening_find(Widening *widening, const WideningAsk *ask, Command *command);
/* Changes a ruling that does not deny. `reason` is then its words, and `rule` what a person may
 * save, or NULL. False if it is left as it was. */
bool widening_decide(const Widening *widening, Ruling *ruling, char **reason, char **rule);
void widening_clear(Widening *widening);
DEFINE_SCOPED(Widening, widening_clear)
