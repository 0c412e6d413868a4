/* The commands `audit key`, `audit checkpoint` and `audit verify`. */
#pragma once

#include "auditd/reader.h"

bool proof_has_verb(const char *verb);
/* Confines the process, to the store or, for a bundle, to nothing. */
bool proof_run(const Options *options, Error *error);

/* Whether what the command asks for may have been pruned. If so, `notice` says how far. */
bool proof_reaches_pruned(Database *trail, const Options *options, Error *notice);
/* Call before reader_open(). Takes the config's signing key, if it has one that can be read. */
void proof_find_key(Reader *reader, const Options *options);
