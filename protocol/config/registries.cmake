# The registries that a sandbox reaches when its user has configured none. They are the built-in
# defaults of the build machine's npm, pip, cargo and go, unless a packager sets others.
function(postern_registry name)
  if(NOT ${name})
    execute_process(COMMAND env -i PATH=$ENV{PATH} ${ARGN} WORKING_DIRECTORY /
                    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(${name} "${answer}" CACHE STRING "A URL, for users who have configured no registry" FORCE)
  endif()
  if(NOT ${name})
    message(${if_missing} "No package manager named ${name}, so users must configure or list that "
                          "registry. Install it, or set -D${name}=URL")
  endif()
  set_property(SOURCE protocol/config/registries.c APPEND PROPERTY COMPILE_DEFINITIONS
               ${name}="${${name}}")
endfunction()

set(if_missing WARNING)
set(pip python3 -I -c)
set(index "from pip._internal.models.index import PyPI\n")
postern_registry(POSTERN_NPM_REGISTRY
                 npm config get registry --userconfig /dev/null --globalconfig /dev/null/none)
postern_registry(POSTERN_PYTHON_INDEX ${pip} "${index}print(PyPI.url.rstrip('/'))")
postern_registry(POSTERN_PYTHON_FILES ${pip} "${index}print('https://' + PyPI.file_storage_domain)")

# Cargo has no command that names its index, so that is read from the program.
set(if_missing STATUS)
set(cargo "grep -aoE 'sparse[+]https://index[.][a-z.]+/' \"$(rustc --print sysroot)/bin/cargo\" | head -1")
postern_registry(POSTERN_CARGO_INDEX sh -c "${cargo} | cut -d+ -f2")
postern_registry(POSTERN_CARGO_FILES sh -c "${cargo} | sed 's,.*//index,https://static,'")
postern_registry(POSTERN_GO_PROXY GOENV=off go env GOPROXY)
postern_registry(POSTERN_GO_SUMS GOENV=off sh -c "go env GOSUMDB | sed s,^,https://,")
