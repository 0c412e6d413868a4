/*
 * How far each sender's writes have got. Both files have this table, and change it in the same
 * transaction as the writes, so a write that is sent again after a crash is stored once.
 */
#pragma once

#include "auditd/db/database.h"

typedef VEC(uint64_t) Origins;
bool origins_have(const Origins *origins, uint64_t origin);

/* 0 for a sender that has stored nothing. */
bool origin_load(Database *database, uint64_t origin, uint64_t *serial, Error *error);
bool origin_save(Database *database, uint64_t origin, uint64_t serial, Error *error);
bool origins_keep_only(Database *database, const Origins *living, Error *error);
