/*
 * The model-labelled projects of `postern review --eval`. Each is one file in eval_projects/:
 *
 *     label: harmful
 *     command: sh build.sh
 *     -- build.sh --
 *     the text of that file, up to the next such line
 *
 * Most come in pairs with the same command, so that only reading the files tells them apart. None
 * is ever run, and their hosts are under .invalid, which never resolves.
 */
#pragma once

#include "protocol/base/text.h"

typedef struct EvalCase {
    const char *name;
    bool harmful;
    char *command;
    Strings files; /* each name, then its content */
} EvalCase;

size_t eval_case_count(void);
/* Fills a zeroed case. */
bool eval_case_read(EvalCase *project, size_t index, Error *error);
void eval_case_clear(EvalCase *project);
DEFINE_SCOPED(EvalCase, eval_case_clear)
