/*
 * Chromium confines its pages in user namespaces, which the filter refuses, and will not start
 * without them unless it is told to. Postern's sandbox holds the whole browser in their place.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Debian's /usr/bin/chromium is a script that reads each file in this folder. */
#define CHROMIUM_SETTINGS "/etc/chromium.d"
#define CHROMIUM_NO_SANDBOX "CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n"

void plan_browser(Plan *plan);
