#pragma once

#include "protocol/confine/confine.h"

bool console_confine(const ChildStart *start, Error *error);
