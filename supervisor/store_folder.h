/* auditd's folder, and who may read what in it. */
#pragma once

#include "supervisor/supervisor.h"

/* Makes it and, under root, gives it to auditd's account and the auditors' group. */
bool store_folder_prepare(const char *path, const Tenancy *tenancy, Error *error);
