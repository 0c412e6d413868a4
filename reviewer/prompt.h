/* The words that the review model is given. */
#pragma once

#include "protocol/redact/redact.h"
#include "protocol/shell/command.h"
#include "reviewer/evidence_set.h"

typedef struct Prompter {
    char mark[33]; /* around untrusted text, which cannot know it */
    const Redactor *redactor;
    bool redacted; /* the model has not seen all of the command or of some file */
} Prompter;

void prompter_init(Prompter *prompter, const Redactor *redactor);
void prompt_put_instructions(const Prompter *prompter, Buf *out);
void prompt_put_command(Prompter *prompter, Buf *out, const CommandLine *line,
                        const Command *command, const char *workspace);
/* Some of the names in the working folder. */
void prompt_put_names(const Prompter *prompter, Buf *out, List names);
void prompt_put_file(Prompter *prompter, Buf *out, const EvidenceFile *file, Str text, bool repeat);
