# The clients that bench/run judges by. They share no code with the relay.
add_library(bench_audit STATIC tools/audit.c tools/tool.c)

add_library(bench_topic_reader STATIC tools/topic_reader.c)
target_link_libraries(bench_topic_reader PUBLIC bench_audit PkgConfig::RDKAFKA)

add_library(bench_database STATIC tools/database.c)
target_link_libraries(bench_database PUBLIC bench_audit PkgConfig::LIBPQ)

add_library(bench_amqp_session STATIC tools/amqp_session.c)
target_link_libraries(bench_amqp_session PUBLIC bench_audit PkgConfig::RABBITMQ)

add_executable(kafka_verify tools/kafka_verify.c)
target_link_libraries(kafka_verify PRIVATE bench_topic_reader)

add_executable(kafka_latency tools/kafka_latency.c)
target_link_libraries(kafka_latency PRIVATE bench_topic_reader bench_database Threads::Threads)

add_executable(kafka_consume tools/kafka_consume.c)
target_link_libraries(kafka_consume PRIVATE bench_audit PkgConfig::RDKAFKA ${ALLOCATOR})

add_executable(polling_loop tools/polling_loop.c)
target_link_libraries(polling_loop PRIVATE bench_database PkgConfig::RDKAFKA ${ALLOCATOR})

add_executable(amqp_verify tools/amqp_verify.c)
target_link_libraries(amqp_verify PRIVATE bench_amqp_session)

add_executable(amqp_publish tools/amqp_publish.c)
target_link_libraries(amqp_publish PRIVATE bench_amqp_session)

add_executable(amqp_consume tools/amqp_consume.c)
target_link_libraries(amqp_consume PRIVATE bench_amqp_session ${ALLOCATOR})

add_executable(redis_loop tools/redis_loop.c)
target_link_libraries(redis_loop PRIVATE bench_audit PkgConfig::OTHERS ${ALLOCATOR})

# Unlike the others, this one is baton: a program that embeds it.
add_executable(subscribe tools/subscribe.c)
target_link_libraries(subscribe PRIVATE bench_audit libbaton ${ALLOCATOR})

add_executable(outbox_handler tools/outbox_handler.c)
target_link_libraries(outbox_handler PRIVATE bench_audit libbaton ${ALLOCATOR})

add_custom_target(bench_tools DEPENDS kafka_verify kafka_latency polling_loop amqp_verify
                                      amqp_publish amqp_consume kafka_consume redis_loop subscribe
                                      outbox_handler)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/micro/CMakeLists.txt")
  add_subdirectory(micro)
endif()
