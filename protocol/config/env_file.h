/* The NAME=VALUE lines of a .env file. Values are taken as written: nothing in them is expanded. */
#pragma once

#include "protocol/base/text.h"

/* Appends each as NAME=VALUE. An error names a line, and nothing that is on it. */
bool env_file_parse(const char *saved, Strings *settings, Error *error);
