#include "auditd/store/origins.h"

bool origins_have(const Origins *origins, uint64_t origin) {
    VEC_EACH (each, origins)
        if (*each == origin)
            return true;
    return false;
}

bool origin_load(Database *database, uint64_t origin, uint64_t *serial, Error *error) {
    int64_t number;
    bool loaded = database_number(database, "SELECT serial FROM origins WHERE origin = ?",
                                  VALUES(SQL_INT(origin)), &number, error);
    *serial = (uint64_t)number;
    return loaded;
}

bool origin_save(Database *database, uint64_t origin, uint64_t serial, Error *error) {
    return database_change(database, "INSERT OR REPLACE INTO origins VALUES (?, ?)",
                           VALUES(SQL_INT(origin), SQL_INT(serial)), error);
}

bool origins_keep_only(Database *database, const Origins *living, Error *error) {
    SCOPED(Rows) rows = database_query(database, "SELECT origin FROM origins", NULL, error);
    while (rows_next(&rows))
        if (!origins_have(living, (uint64_t)rows_int(&rows, 0)) &&
            !database_change(database, "DELETE FROM origins WHERE origin = ?",
                             VALUES(SQL_INT(rows_int(&rows, 0))), error))
            return false;
    return !rows.failed;
}
