/* The store's health as its files show it, for `postern doctor`. See HEALTH_EXAMINE. */
#pragma once

#include "protocol/base/base.h"

/* Returns the exit status. It sends nothing if this account may not read the store. */
int examine_main(bool with_key);
