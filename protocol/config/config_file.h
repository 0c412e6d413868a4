/* The texts behind a ConfigFile, for the other files of this folder. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/config/keys.h"
#include "protocol/config/source.h"

#define MAX_DROP_INS 256

typedef struct Block {
    const Key *layout;
    const Json *value;
    const Json *folder; /* NULL for the top level */
    size_t depth;
} Block;

typedef VEC(Block) Blocks;

struct ConfigFile {
    Source config, project;
    VEC(Source) guardrails; /* each main file, and then its drop-ins by name */
    Strings guardrail_files;
    Blocks blocks;
};

/* The real path of an entry of "workspaces", or NULL. */
char *config_folder_resolve(const Json *key, const char *home);

/* The config, then each guardrails file. NULL past the last. */
const Source *config_file_source(const ConfigFile *file, size_t index);

/* Adds the folder of drop-ins of each main guardrails file: NAME.d for NAME.json. */
void guardrails_folders(Strings *folders);
/* Changes when a guardrails file does, comes or goes. It reads none of them. */
Digest guardrails_stamp(void);
/* As config_file_read(), but with the config that `kept` has. */
ConfigFile *config_file_renew(const ConfigFile *kept, Error *error);

/* What config_file_load() does after config_file_read(). It fills in `blocks`. */
bool config_file_check(ConfigFile *file, Error *error);
/* Adds to an error about the guardrails that there is no going on. Returns false. */
bool guardrails_refuse(Error *error);
