#pragma once

#include "protocol/confine/confine.h"

/* Afterwards the store is the current folder, and nothing else can be opened. */
bool auditd_confine(const ChildStart *start, Error *error);
