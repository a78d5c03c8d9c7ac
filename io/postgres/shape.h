/* A mapped table as the server describes it: its columns, and the pieces of SQL that read and mark
 * it. Each connection takes its own when it logs in, so a change of the table needs only a
 * reconnect. In the pieces, the table is called o. */
#pragma once

#include "codecs/binding.h"
#include "io/postgres/session.h"

struct shape {
    struct column *columns;
    uint32_t *type_oids;
    size_t count;
    size_t unmoved_count; /* of the first columns, among which none was ever dropped */
    struct binding *binding;
    uint32_t oid;
    char *signature;

    char *select; /* each column as text, or as a null if nothing reads it */
    char *id;
    char *id_type;
    bool id_is_integer;
    char *order;    /* the column that tells the order of writing */
    char *order_by; /* that, and the id */
    char *sequence; /* the oid of the one that numbers the rows in that order, or null */
    char *time;
    char *delivered_at;
    char *pending;
    char *mark;        /* a statement up to its FROM or WHERE */
    char *mark_parked; /* the same */
    char *delivered;
};

/* Blocks. Returns null if the table does not fit the mapping or the mode. */
struct shape *shape_read(PGconn *connection, const struct source_config *config,
                         struct error *error);
void shape_free(struct shape *shape);

/* Fills in the type of a column that has its name, as the WAL describes it. */
void shape_describe(const struct shape *shape, uint32_t type_oid, struct column *column);

#define SHAPE_LOCK SESSION_ISOLATION "LOCK TABLE ONLY :\"outbox\" IN ACCESS SHARE MODE;"
/* Starts a page's query. It takes the claim's token as $1 and the signature as $2. */
#define SHAPE_BEGIN_PAGE SHAPE_LOCK "SELECT baton.begin_rows($1, :'outbox', $2);"
