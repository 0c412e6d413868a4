/* The texts behind a ConfigFile, for the other files of this folder. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/config/keys.h"
#include "protocol/config/source.h"

#define GUARDRAILS_FOLDER "/etc/postern/guardrails.d"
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
    bool only_restrictions; /* of the project */
    VEC(Source) guardrails; /* the main file, its drop-ins by name, then those named */
    Strings guardrail_files;
    Blocks blocks;
};

/* The real path of an entry of "workspaces", or NULL. */
char *config_folder_resolve(const Json *key, const char *home);

/* The config, then each guardrails file. NULL past the last. */
const Source *config_file_source(const ConfigFile *file, size_t index);

/* Adds each absolute path where a folder of drop-ins would be read, whatever is there now. */
void guardrails_folders(Strings *folders);
/* Changes when a guardrails file does, comes or goes. It reads none of them. */
Digest guardrails_stamp(void);
/* As config_file_read(), but with the config that `kept` has. */
ConfigFile *config_file_renew(const ConfigFile *kept, Error *error);

/* What config_file_load() does after config_file_read(). It fills in `blocks`. */
bool config_file_check(ConfigFile *file, Error *error);
/* Adds to an error about the guardrails that there is no going on. Returns false. */
bool guardrails_refuse(Error *error);
