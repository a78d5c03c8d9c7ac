/* The relay that teams write themselves, written well: lock and select a batch, publish it, wait
 * for the acknowledgements, mark it and commit. It runs until it is killed.
 *
 * SELECT returns id, message id as text, topic, key, type and payload. MARK takes the ids as $1. */
#include "database.h"
#include "tool.h"

#include <endian.h>
#include <librdkafka/rdkafka.h>
#include <stdlib.h>
#include <string.h>

enum column {
    ID,
    MESSAGE_ID,
    TOPIC,
    KEY,
    TYPE,
    PAYLOAD,
};

enum {
    BINARY = 1,
    BIGINT_OID = 20,
    IDLE_US = 40000,
};

/* A bigint[] in PostgreSQL's binary form. */
struct id_array {
    uint32_t dimensions, has_nulls, element_type, count, lower_bound;
    struct {
        uint32_t size;
        char value[sizeof(int64_t)];
    } ids[];
};

static void check_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *context)
{
    (void)producer;
    (void)context;
    if (message->err)
        tool_fail("%s", rd_kafka_err2str(message->err));
}

static rd_kafka_t *create_producer(const char *servers)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", servers},
        {"enable.idempotence", "true"},
        {"acks", "all"},
        {"partitioner", "murmur2_random"},
        {"socket.nagle.disable", "true"},
        /* The flush ends it, so each batch is one request per partition. */
        {"linger.ms", "100"},
        {"log_level", "3"},
    };
    char error[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], error, sizeof error))
            tool_fail("%s", error);
    rd_kafka_conf_set_dr_msg_cb(conf, check_delivery);

    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof error);
    if (!producer)
        tool_fail("%s", error);
    return producer;
}

static void publish(rd_kafka_t *producer, const PGresult *batch)
{
    for (int row = 0; row < PQntuples(batch); row++) {
#define HEADER(name, column)                                                                       \
    RD_KAFKA_V_HEADER(name, PQgetvalue(batch, row, column), PQgetlength(batch, row, column))
        rd_kafka_resp_err_t failure = rd_kafka_producev(
            producer, RD_KAFKA_V_TOPIC(PQgetvalue(batch, row, TOPIC)),
            RD_KAFKA_V_KEY(PQgetvalue(batch, row, KEY), PQgetlength(batch, row, KEY)),
            RD_KAFKA_V_VALUE(PQgetvalue(batch, row, PAYLOAD), PQgetlength(batch, row, PAYLOAD)),
            HEADER("id", MESSAGE_ID), HEADER("type", TYPE), RD_KAFKA_V_END);
        if (failure)
            tool_fail("%s", rd_kafka_err2str(failure));
    }
    rd_kafka_flush(producer, -1);
}

static void mark(PGconn *connection, const PGresult *batch)
{
    int count = PQntuples(batch);
    struct id_array *array;
    int size = (int)(sizeof *array + count * sizeof *array->ids);
    array = tool_allocate(1, size);
    *array = (struct id_array){htobe32(1), 0, htobe32(BIGINT_OID), htobe32(count), htobe32(1)};
    for (int row = 0; row < count; row++) {
        array->ids[row].size = htobe32(sizeof(int64_t));
        memcpy(array->ids[row].value, PQgetvalue(batch, row, ID), sizeof(int64_t));
    }
    const char *values[] = {(const char *)array};
    PQclear(database_check(
        connection, PQexecPrepared(connection, "mark", 1, values, &size, &(int){BINARY}, BINARY)));
    free(array);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        tool_fail("usage: DATABASE_URL SERVERS SETTINGS SELECT MARK");
    PGconn *connection = database_connect(argv[1]);
    rd_kafka_t *producer = create_producer(argv[2]);
    PQclear(database_check(connection, PQexec(connection, argv[3])));
    PQclear(database_check(connection, PQprepare(connection, "select", argv[4], 0, NULL)));
    PQclear(database_check(connection, PQprepare(connection, "mark", argv[5], 1, NULL)));
    PQclear(database_check(connection, PQexec(connection, "BEGIN")));
    for (;;) {
        PGresult *batch = database_check(
            connection, PQexecPrepared(connection, "select", 0, NULL, NULL, NULL, BINARY));
        if (PQntuples(batch) > 0) {
            publish(producer, batch);
            mark(connection, batch);
        }
        PQclear(database_check(connection, PQexec(connection, "COMMIT AND CHAIN")));
        if (PQntuples(batch) == 0)
            tool_sleep_until(tool_now_us() + IDLE_US);
        PQclear(batch);
    }
}
