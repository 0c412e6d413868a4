#pragma once

#include "protocol/confine/confine.h"

bool broker_confine(const ChildStart *start, Error *error);
