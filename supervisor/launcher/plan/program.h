/* Where a program is, and which files make it up. Nothing here reads a file's contents. */
#pragma once

#include "protocol/base/text.h"

/* As execvp() would find `name`, but against `cwd` and without following the last link. The result
 * is absolute. The error shows the PATH that was searched. */
char *program_find(const char *name, const char *path, const char *cwd, Error *error);

/*
 * Adds the real paths of a server's code: argv[0], the arguments that name scripts, and the package
 * folder around each (a node_modules, a virtual environment, a toolchain). One that lies within
 * `workspace` is code loaded from there. Never adds the workspace, `home`, or a folder above
 * either. `workspace` is also the working folder; it is "" for a global server. A program that
 * cannot be found adds nothing, and nothing is added twice.
 */
void program_files(List argv, const char *path, const char *workspace, const char *home,
                   Strings *files);
