/* The texts behind a ConfigFile, for the other files of this folder. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/config/source.h"

#define CONFIG_SOURCES 3

/* The config, then each guardrails file. One that nobody named has no `path`. */
const Source *config_file_source(const ConfigFile *file, size_t index);
