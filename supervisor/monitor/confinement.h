#pragma once

#include "protocol/confine/confine.h"

extern const Confinement monitor_confinement;
