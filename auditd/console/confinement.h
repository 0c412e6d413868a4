#pragma once

#include "protocol/runtime/confine.h"

bool console_confine(const ChildStart *start, Error *error);
