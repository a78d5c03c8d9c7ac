# The libraries for other programs, and all that `cmake --install` installs.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Both are made of one object, in which only what baton.h declares is global. So even the static one
# cannot clash with a program's names.
add_custom_command(
  OUTPUT public.o
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:libbaton> -o public.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden public.o
  DEPENDS libbaton)
add_library(baton_static STATIC public.o)
add_library(baton_shared SHARED public.o)
# Otherwise both could run the command at once.
add_dependencies(baton_shared baton_static)
set_target_properties(baton_static baton_shared PROPERTIES OUTPUT_NAME baton LINKER_LANGUAGE C)
set_target_properties(
  baton_shared PROPERTIES EXPORT_NAME baton VERSION ${PROJECT_VERSION}
                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(baton_static PROPERTIES EXPORT_NAME static)

get_target_property(dependencies libbaton LINK_LIBRARIES)
target_link_libraries(baton_shared PRIVATE ${dependencies})
target_link_options(baton_shared PRIVATE LINKER:--no-undefined)

# A program that links the static one needs these too, but not their headers.
foreach(dependency ${dependencies})
  if(dependency MATCHES "^PkgConfig::(.*)")
    list(APPEND link_flags ${${CMAKE_MATCH_1}_LDFLAGS})
  endif()
endforeach()
list(APPEND link_flags -lunistring -pthread)
list(REMOVE_DUPLICATES link_flags)
target_link_libraries(baton_static INTERFACE ${link_flags})
list(JOIN link_flags " " link_flags)

# Paths are relative to the file, so the prefix can be chosen at install time.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE include_from_lib)
configure_file(baton.pc.in baton.pc @ONLY)
write_basic_package_version_file(baton-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS baton)
install(TARGETS baton_shared baton_static EXPORT baton-config
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/baton.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/baton.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(EXPORT baton-config NAMESPACE baton:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/baton)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/baton-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/baton)
