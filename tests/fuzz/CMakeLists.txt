# LIBRARY/NAME.c is a fuzz target that links LIBRARY and is built as fuzz-NAME. With or without
# libFuzzer, it runs once on each file that it is given, so ctest replays corpus/NAME/.
file(GLOB targets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
add_library(replay STATIC fuzz.c replay.c)
target_link_libraries(replay PUBLIC protocol)
foreach(source ${targets})
  get_filename_component(library ${source} DIRECTORY)
  get_filename_component(name ${source} NAME_WE)
  postern_executable(fuzz-${name} ${source} ${library})
  target_link_libraries(fuzz-${name} PRIVATE $<$<BOOL:${POSTERN_FUZZ}>:-fsanitize=fuzzer> replay)
  file(GLOB inputs CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz-${name} COMMAND fuzz-${name} ${inputs})
  set_tests_properties(fuzz-${name} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=1 TIMEOUT 120)
endforeach()

# See fake_clock.h.
foreach(name log_line clock_ms timer_start timer_free)
  target_link_options(fuzz-handlers PRIVATE -Wl,--wrap=${name})
  target_link_options(fuzz-calls PRIVATE -Wl,--wrap=${name})
endforeach()

# See supervisor/stage.h. The last row has no stand-ins, so code that calls one does not link.
foreach(name posix_spawn posix_spawn_file_actions_adddup2 kill waitpid bind listen connect open mkdir
             settings_resolve setgroups identity_of_peer homes_sweep cgroups_sweep
             fork execv execve execvp posix_spawnp killpg getaddrinfo folder_remove)
  target_link_options(fuzz-handlers PRIVATE -Wl,--wrap=${name})
endforeach()
target_link_libraries(fuzz-handlers PRIVATE resolver)

# See monitor/requests.c.
foreach(name steps_check steps_before steps_after steps_check_exec)
  target_link_options(fuzz-requests PRIVATE -Wl,--wrap=${name})
endforeach()
