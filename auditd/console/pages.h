/* News for every open page. */
#pragma once

#include <stdint.h>

/* `number` is the one that /api/export gave. */
void pages_tell_export_failed(uint64_t number, const char *problem);
