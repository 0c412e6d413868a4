#pragma once

/* Under launcher-as-linux, asking for Landlock's version fails with this plus the version. */
#define LANDLOCK_ERRNO 4000
