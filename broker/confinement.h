#pragma once

#include "protocol/runtime/confine.h"

bool broker_confine(const ChildStart *start, Error *error);
