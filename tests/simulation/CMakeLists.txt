add_library(world STATIC world.c source.c store.c sink.c)
target_link_libraries(world PUBLIC libbaton)

add_executable(threads_test threads_test.c)
target_link_libraries(threads_test PRIVATE world PkgConfig::CMOCKA)
add_test(NAME threads_test COMMAND threads_test)

add_library(schedules OBJECT simulate.c)
target_link_libraries(schedules PUBLIC world)
add_executable(simulate)
target_link_libraries(simulate PRIVATE schedules)
if(BATON_SANITIZE)
  add_test(NAME simulate COMMAND simulate 500)
  return()
endif()
add_test(NAME simulate COMMAND simulate 10000)
add_test(NAME a_stop_at_the_parking_limit_keeps_order COMMAND simulate 1 537015)

# Links the simulator with one engine file in which `right` has become `wrong`, and expects it to
# report the violation. The changed copy exists only in the build directory.
function(plant_bug name file right wrong violation)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  file(READ ${PROJECT_SOURCE_DIR}/${file} original)
  string(REPLACE "${right}" "${wrong}" planted "${original}")
  if(planted STREQUAL original)
    message(FATAL_ERROR "${file} no longer contains: ${right}")
  endif()
  file(CONFIGURE OUTPUT ${name}.c CONTENT "${planted}" @ONLY)
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_link_libraries(${name} PRIVATE schedules)
  add_test(NAME catches_${name} COMMAND ${name} 1000)
  set_tests_properties(catches_${name} PROPERTIES PASS_REGULAR_EXPRESSION ${violation})
endfunction()

plant_bug(saving_on_send engine/ledger.c
          "(ledger, ledger->last, position)" "(ledger, NULL, position)" "the position passed")
plant_bug(saving_past_a_gap engine/ledger.c
          "(ledger, entry->previous, entry->position)" "(ledger, NULL, entry->position)"
          "the position passed")
plant_bug(releasing_a_key_early engine/holds.c
          "key) == as_value(event->id)" "key)" "overtook")
