/*
 * Chromium confines its pages in user namespaces, which the filter refuses, and will not start
 * without them unless it is told to. Postern's sandbox holds the whole browser in their place.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Debian's /usr/bin/chromium is a script that reads each file in this folder. */
#define CHROMIUM_SETTINGS "/etc/chromium.d"
/* Ours. It also fails the browser's own errands, such as its updates, which would each be put to a
 * person. The switches for those cannot be used: a test runner's replace them. */
extern const char chromium_script[];

void plan_browser(Plan *plan);
