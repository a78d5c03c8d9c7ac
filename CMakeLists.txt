cmake_minimum_required(VERSION 3.22)
project(baton VERSION 0.1.0 LANGUAGES C)

option(BATON_TESTS "Build the unit tests" OFF)
option(BATON_BENCH "Build the benchmark tools" OFF)
option(BATON_FUZZ "Build the libFuzzer targets, with clang" OFF)
option(BATON_WERROR "Treat warnings as errors" OFF)
set(BATON_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(BATON_WERROR)
  add_compile_options(-Werror)
endif()
if(BATON_SANITIZE)
  add_compile_options(-fsanitize=${BATON_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BATON_SANITIZE})
endif()
if(BATON_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(RABBITMQ REQUIRED IMPORTED_TARGET librabbitmq)
pkg_check_modules(OTHERS REQUIRED IMPORTED_TARGET hiredis libcurl liburing libxxhash openssl uuid
                  yaml-0.1)
pkg_check_modules(COMPRESSORS REQUIRED IMPORTED_TARGET libbrotlidec libbrotlienc libdeflate liblz4
                  libzstd)
find_library(UNISTRING unistring REQUIRED)

# Each of these files becomes a C string: outbox.sql is outbox_sql.
file(GLOB EMBEDDED_FILES CONFIGURE_DEPENDS io/postgres/sql/*.sql lib/layouts/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${EMBEDDED_FILES})
foreach(path ${EMBEDDED_FILES})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} name)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  file(CONFIGURE OUTPUT ${name}.c CONTENT "const char ${name}[] = {${bytes} 0};\n")
  list(APPEND EMBEDDED_SOURCES ${PROJECT_BINARY_DIR}/${name}.c)
endforeach()

file(GLOB_RECURSE LIBRARY_SOURCES CONFIGURE_DEPENDS base/*.c engine/*.c codecs/*.c io/*.c lib/*.c)
add_library(libbaton STATIC ${LIBRARY_SOURCES} ${EMBEDDED_SOURCES})
# This archive is for the command and the tests. packaging/ makes the public libraries from it.
set_target_properties(libbaton PROPERTIES OUTPUT_NAME baton-internal POSITION_INDEPENDENT_CODE ON
                                          C_VISIBILITY_PRESET hidden)
target_include_directories(libbaton PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(libbaton PUBLIC PkgConfig::LIBPQ PkgConfig::RDKAFKA PkgConfig::RABBITMQ
                                      PkgConfig::COMPRESSORS PkgConfig::OTHERS ${UNISTRING}
                                      Threads::Threads)

file(GLOB COMMAND_SOURCES CONFIGURE_DEPENDS cli/*.c)
add_executable(baton ${COMMAND_SOURCES})
target_compile_definitions(baton PRIVATE BATON_VERSION="${PROJECT_VERSION}")

# Only in executables, since a library that links jemalloc cannot be loaded with dlopen. Sanitizers
# bring their own allocator.
if(NOT BATON_SANITIZE)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  set(ALLOCATOR PkgConfig::JEMALLOC)
endif()
target_link_libraries(baton PRIVATE libbaton ${ALLOCATOR})

if(NOT BATON_SANITIZE AND NOT BATON_FUZZ)
  add_subdirectory(packaging)
endif()
if(BATON_TESTS)
  enable_testing()
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/simulation)
endif()
if(BATON_TESTS OR BATON_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(BATON_BENCH)
  add_subdirectory(bench)
endif()
