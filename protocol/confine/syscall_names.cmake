# The names of this architecture's system calls, from the kernel's headers, for trap.c.
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include sys/syscall.h -x c /dev/null
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" calls "${macros}")
list(TRANSFORM calls REPLACE "#define SYS_(.*)" "{SYS_\\1, \"\\1\"},")
list(SORT calls)
list(JOIN calls "\n" calls)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/syscall_names/syscall_names.inc CONTENT "${calls}\n")
target_include_directories(protocol PUBLIC ${PROJECT_BINARY_DIR}/syscall_names)
