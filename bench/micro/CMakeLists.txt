enable_language(CXX)
find_package(benchmark REQUIRED)

add_executable(micro harness.cc compressors.c ring.c routing.c rows.c serializers.c)
target_link_libraries(micro PRIVATE libbaton benchmark::benchmark ${ALLOCATOR})
