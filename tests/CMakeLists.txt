set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# unit/LIBRARY/NAME.c is a cmocka program, and fixtures/LIBRARY/NAME.c or bench/LIBRARY/NAME.c a
# program that other tests run. Each links LIBRARY and is built as LIBRARY-NAME.
file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     unit/*/*.c fixtures/*/*.c bench/*/*.c)
foreach(source ${programs})
  string(REGEX MATCH "^([a-z]+)/([a-z]+)/(.+)\\.c$" _ ${source})
  set(kind ${CMAKE_MATCH_1})
  set(library ${CMAKE_MATCH_2})
  set(name ${library}-${CMAKE_MATCH_3})
  postern_executable(${name} ${source} ${library})
  if(kind STREQUAL unit)
    target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=1 TIMEOUT 120)
  endif()
endforeach()

# It is preloaded, so it runs before a sanitizer is ready.
add_library(clock-shift MODULE fixtures/clock-shift.c)
target_compile_options(clock-shift PRIVATE -fno-sanitize=all -fPIC)
target_link_options(clock-shift PRIVATE -fno-sanitize=all)

add_subdirectory(fuzz)
