/* Decodes what a logical replication stream carries, in version 1 of pgoutput's protocol. Messages
 * are checked, and point into the bytes received. */
#pragma once

#include "codecs/column.h"
#include "engine/event.h"

enum wal_kind {
    WAL_OTHER,
    WAL_KEEPALIVE,
    WAL_BEGIN,
    WAL_COMMIT,
    WAL_RELATION,
    WAL_INSERT,
    WAL_MESSAGE,
};

struct wal_message {
    enum wal_kind kind;
    /* A keepalive's progress, the start of a begin's commit record, the end of a commit's, or else
     * where the change is. */
    uint64_t lsn;
    int64_t sent_us;
    int64_t committed_us; /* of a begin */
    bool wants_reply;     /* a keepalive */
    bool transactional;   /* a message */
    uint32_t relation;
    struct slice schema;
    struct slice name; /* a relation's, or a message's prefix */
    size_t column_count;
    struct slice body; /* the columns of a relation or an insert, or a message's content */
};

enum {
    STATUS_BYTES = 34,
};

bool pgoutput_parse(struct slice bytes, struct wal_message *message);
/* Both fill column_count items. */
bool pgoutput_read_relation(const struct wal_message *message, struct column *columns,
                            uint32_t *type_oids);
bool pgoutput_read_insert(const struct wal_message *message, struct slice *values);

/* Tells the server that the slot may move on to `saved`, and asks for a keepalive. */
void pgoutput_put_status(char out[STATUS_BYTES], uint64_t saved);
