set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# unit/PATH/NAME.c is a cmocka program, and fixtures/PATH/NAME.c or bench/PATH/NAME.c a program that
# other tests run. Each links the last folder in PATH that names a library, and is built as PATH-NAME.
file(GLOB_RECURSE programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     unit/*.c fixtures/*.c bench/*.c)
list(FILTER programs INCLUDE REGEX "/.+/")
foreach(source ${programs})
  string(REGEX MATCH "^([a-z]+)/(.+)/(.+)\\.c$" _ ${source})
  set(kind ${CMAKE_MATCH_1})
  string(REPLACE / - name ${CMAKE_MATCH_2}/${CMAKE_MATCH_3})
  string(REPLACE / ";" folders ${CMAKE_MATCH_2})
  foreach(folder ${folders})
    if(TARGET ${folder})
      set(library ${folder})
    endif()
  endforeach()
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

# `./dev kernels` links its own copy into every program. This one is for the warnings and the linter.
add_library(old-landlock OBJECT platform/old-landlock.c)
target_include_directories(old-landlock PRIVATE ${PROJECT_SOURCE_DIR})

add_subdirectory(fuzz)
