#pragma once

#include "protocol/base/base.h"

/* Answers a `status_ask`. */
void status_report(uint64_t id);
