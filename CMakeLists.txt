cmake_minimum_required(VERSION 3.22)
project(postern VERSION 0.2.0 LANGUAGES C)

option(POSTERN_WERROR "Treat warnings as errors" OFF)
option(POSTERN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(POSTERN_FUZZ "Build tests/fuzz/ for libFuzzer, with both sanitizers; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # assertions stay on
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE POSTERN_VERSION="${PROJECT_VERSION}" PCRE2_CODE_UNIT_WIDTH=8)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fstack-protector-strong
                    -fstack-clash-protection -ffunction-sections -fdata-sections -fno-plt)
add_link_options(-pie -Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed -Wl,--gc-sections)
if(POSTERN_WERROR)
  add_compile_options(-Werror)
endif()
if(POSTERN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(POSTERN_SANITIZE OR POSTERN_FUZZ)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(EVENT REQUIRED IMPORTED_TARGET libevent_core>=2.1.12)
pkg_check_modules(EVENT_HTTP REQUIRED IMPORTED_TARGET libevent_extra)
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET msgpack-c msgpack>=3.3) # bin_with_body
# Debian 13's msgpack-c.pc gives its include folder relative to its prefix, which CMake refuses.
list(TRANSFORM MSGPACK_INCLUDE_DIRS PREPEND "${MSGPACK_PREFIX}/" REGEX "^[^/]")
set_property(TARGET PkgConfig::MSGPACK PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${MSGPACK_INCLUDE_DIRS})
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.32) # iif()
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp>=2.5.2) # it knows mount_setattr
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto>=3.0) # EVP_PKEY_fromdata
pkg_check_modules(TLS REQUIRED IMPORTED_TARGET libevent_openssl libssl)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.80) # CURLOPT_PREREQFUNCTION
pkg_check_modules(PCRE REQUIRED IMPORTED_TARGET libpcre2-8>=10.34) # PCRE2_MATCH_INVALID_UTF
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)

# A static library of every source below the folders given, but main.c, so that tests can link it.
function(postern_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;LINK" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND /*.c)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
endfunction()

add_custom_target(product) # every executable, but no test

function(postern_executable name main library)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${library})
  if(CMAKE_CURRENT_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    add_dependencies(product ${name})
    install(TARGETS ${name} DESTINATION libexec/postern)
  endif()
endfunction()

postern_library(protocol FOLDERS protocol/base protocol/confine protocol/json protocol/redact
                                 protocol/ipc protocol/config protocol/secrets
                LINK PkgConfig::EVENT PkgConfig::MSGPACK PkgConfig::CJSON PkgConfig::SECCOMP
                     PkgConfig::CRYPTO PkgConfig::PCRE m)
include(protocol/config/registries.cmake)
include(protocol/confine/syscall_names.cmake)
include(supervisor/profiles/profiles.cmake)
postern_library(launcher FOLDERS supervisor/launcher LINK journal)
postern_library(journal FOLDERS supervisor/journal LINK protocol)
postern_library(supervisor FOLDERS supervisor/daemon LINK launcher)
postern_library(resolver FOLDERS supervisor/resolver LINK launcher)
postern_library(cli FOLDERS supervisor/cli LINK launcher journal policy PkgConfig::EVENT_HTTP
                                                PkgConfig::ZLIB)
include(supervisor/cli/eval_projects/projects.cmake)
postern_library(exporter FOLDERS supervisor/exporter LINK protocol PkgConfig::EVENT_HTTP)
postern_library(schema FOLDERS broker/schema LINK protocol)
postern_library(mcp FOLDERS broker/mcp LINK protocol)
postern_library(broker FOLDERS broker/daemon
                LINK mcp schema policy PkgConfig::EVENT_HTTP)
postern_library(policy FOLDERS protocol/policy LINK protocol)
postern_library(shell FOLDERS protocol/shell LINK policy)
postern_library(monitor FOLDERS supervisor/monitor LINK launcher shell)
postern_library(connector FOLDERS broker/connector LINK mcp PkgConfig::CURL PkgConfig::TLS)
postern_library(git FOLDERS supervisor/git LINK launcher policy PkgConfig::CURL)
postern_library(reviewer FOLDERS reviewer LINK shell)
postern_library(db FOLDERS auditd/db LINK protocol PkgConfig::SQLITE)
postern_library(proof FOLDERS auditd/proof LINK db)
postern_library(search FOLDERS auditd/search LINK proof)
postern_library(format FOLDERS auditd/format LINK search)
postern_library(store FOLDERS auditd/store LINK search)
postern_library(auditd FOLDERS auditd/daemon LINK store format)
postern_library(query FOLDERS auditd/query LINK format shell)
postern_library(console FOLDERS auditd/console LINK format PkgConfig::EVENT_HTTP)
include(auditd/console/page.cmake)

postern_executable(postern supervisor/cli/main.c cli)
postern_executable(postern-supervisor supervisor/daemon/main.c supervisor)
postern_executable(postern-launcher supervisor/launcher/main.c launcher)
postern_executable(postern-monitor supervisor/monitor/main.c monitor)
postern_executable(postern-resolver supervisor/resolver/main.c resolver)
postern_executable(postern-reviewer reviewer/main.c reviewer)
# These four need only SHA-256 and base64 from libcrypto. Loading the whole library would cost each
# start about a millisecond and 400 KiB, and make every later fork dearer.
find_library(CRYPTO_ARCHIVE libcrypto.a HINTS ${CRYPTO_LIBDIR})
if(CRYPTO_ARCHIVE)
  foreach(name launcher monitor resolver reviewer)
    set_property(TARGET postern-${name} PROPERTY LINK_LIBRARIES ${CRYPTO_ARCHIVE} ${name})
    target_link_options(postern-${name} PRIVATE -Wl,--undefined=SHA256_Init)
  endforeach()
  target_link_options(postern-resolver PRIVATE -Wl,--undefined=EVP_EncodeBlock)
endif()
postern_executable(postern-exporter supervisor/exporter/main.c exporter)
postern_executable(postern-git supervisor/git/courier/main.c git)
postern_executable(postern-git-helper supervisor/git/helper/main.c git)
postern_executable(postern-broker broker/daemon/main.c broker)
postern_executable(postern-connector broker/connector/main.c connector)
postern_executable(postern-auditd auditd/daemon/main.c auditd)
postern_executable(postern-query auditd/query/main.c query)
postern_executable(postern-console auditd/console/main.c console)

include(supervisor/dist/install.cmake)

if(CMOCKA_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
