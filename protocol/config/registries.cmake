# The registries that a sandbox reaches when its user has configured none. They are the built-in
# defaults of the build machine's npm and pip, unless a packager sets others.
function(postern_registry name)
  if(NOT ${name})
    execute_process(COMMAND env -i PATH=$ENV{PATH} ${ARGN} WORKING_DIRECTORY /
                    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(${name} "${answer}" CACHE STRING "A URL, for users who have configured no registry" FORCE)
  endif()
  if(NOT ${name})
    list(GET ARGN 0 program)
    message(WARNING "${program} did not name its default registry, so users must configure or "
                    "list theirs. Install npm and pip, or set -D${name}=URL")
  endif()
  set_property(SOURCE protocol/config/registries.c APPEND PROPERTY COMPILE_DEFINITIONS
               ${name}="${${name}}")
endfunction()

set(pip python3 -I -c)
set(index "from pip._internal.models.index import PyPI\n")
postern_registry(POSTERN_NPM_REGISTRY
                 npm config get registry --userconfig /dev/null --globalconfig /dev/null/none)
postern_registry(POSTERN_PYTHON_INDEX ${pip} "${index}print(PyPI.url.rstrip('/'))")
postern_registry(POSTERN_PYTHON_FILES ${pip} "${index}print('https://' + PyPI.file_storage_domain)")
