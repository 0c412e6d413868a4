#include "auditd/daemon/offline.h"

#include "auditd/store/confinement.h"
#include "protocol/ipc/places.h"

#include <unistd.h>

void offline_find_key(AuditSettings *audit, const char *config_flag) {
    Error ignored;
    AUTO_FREE char *path = config_path_choose(config_flag, &ignored);
    AUTO_FREE char *home = home_choose(&ignored);
    AUTO(ConfigFile) *file = path && home ? config_file_load(path, true, &ignored) : NULL;
    AUTO(Config) *config = file ? config_new(file, "", home, &ignored) : NULL;
    if (!config ||
        !audit_settings_read(audit, config, &(Variables){(List)environ, "", home}, &ignored))
        audit->has_key = false;
}

/* The service user wrote these files, so root reads them with no more rights than that. */
bool offline_confine(const char *folder, const struct stat *owner, Error *error) {
    ChildStart start = {geteuid() == 0 ? owner->st_uid : geteuid(), owner->st_gid, folder};
    return auditd_confine(&start, error);
}
