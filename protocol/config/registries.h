/* The package registries that the user has configured, outside any sandbox. */
#pragma once

#include "protocol/config/template.h"

typedef enum Registry {
    REGISTRY_NPM = 1 << 0,
    REGISTRY_PYTHON = 1 << 1,
    REGISTRY_CARGO = 1 << 2,
    REGISTRY_GO = 1 << 3,
    REGISTRY_ALL = (1 << 4) - 1,
} Registry;

/* Adds their hosts to `hosts`, and to `env` what points a package manager at them, since it will
 * not see the user's files. Their CAs go to `cas`. A login is never passed on. `kinds` is a set of
 * Registry. */
void registries_add(Expanded *out, Filler *filler, unsigned kinds);
