/* The texts behind a ConfigFile, for the other files of this folder. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/config/keys.h"
#include "protocol/config/source.h"

#define CONFIG_SOURCES 3

#define GUARDRAIL_FILES (CONFIG_SOURCES - 1)

typedef struct Block {
    const Key *layout;
    const Json *value;
    const Json *folder; /* NULL for the top level */
    size_t depth;
} Block;

typedef VEC(Block) Blocks;

struct ConfigFile {
    Source config, guardrails[GUARDRAIL_FILES];
    Strings guardrail_files;
    Blocks blocks;
};

/* The real path of an entry of "workspaces", or NULL. */
char *config_folder_resolve(const Json *key, const char *home);

/* The config, then each guardrails file. One that nobody named has no `path`. */
const Source *config_file_source(const ConfigFile *file, size_t index);

/* What config_file_load() does after config_file_read(). It fills in `blocks`. */
bool config_file_check(ConfigFile *file, Error *error);
/* Adds to an error about the guardrails that there is no going on. Returns false. */
bool guardrails_refuse(Error *error);
