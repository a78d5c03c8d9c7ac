file(GLOB targets CONFIGURE_DEPENDS *_fuzz.c)

if(NOT BATON_FUZZ)
  # Never built, but it gives clang-tidy the compile commands.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL fuzz.c ${targets})
  target_link_libraries(fuzz_sources PRIVATE libbaton)
  return()
endif()

add_library(fuzz_support OBJECT fuzz.c)
target_link_libraries(fuzz_support PUBLIC libbaton)

# The functions that a target stands in for, so that no input reaches anything outside the process.
set(config_fuzz_wraps getenv rd_kafka_conf_set)
set(owner_fuzz_wraps kill)
set(postgres_wire_fuzz_wraps stream_receive link_query_ended link_broke)
set(reference_fuzz_wraps getenv)

foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  foreach(function arena_reserve buffer_read_file ${${name}_wraps})
    target_link_options(${name} PRIVATE LINKER:--wrap=${function})
  endforeach()
endforeach()
