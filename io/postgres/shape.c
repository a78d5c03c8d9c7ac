#include "io/postgres/shape.h"

enum attribute {
    ATTRIBUTE_NAME,
    ATTRIBUTE_QUOTED,
    ATTRIBUTE_TYPE_OID,
    ATTRIBUTE_BASE_OID,
    ATTRIBUTE_TYPE,
    ATTRIBUTE_ARRAY,
    ATTRIBUTE_NOT_NULL,
    ATTRIBUTE_INDEXED,
    ATTRIBUTE_UNIQUE,
    ATTRIBUTE_SEQUENCE,
    ATTRIBUTE_CACHE,
    ATTRIBUTE_TABLE_OID,
    ATTRIBUTE_SIGNATURE,
    ATTRIBUTE_PARTITIONED,
    ATTRIBUTE_NUMBER,
};

#define INDEX_SQL                                                                                  \
    "SELECT FROM pg_index WHERE indrelid = attrelid AND indkey[0] = attnum AND indisvalid "        \
    "AND indpred IS NULL"

/* The WAL lacks generated columns, so there they do not count. A type comes without its length,
 * since a cast to one that is out of date would cut ids short. */
static const char attributes_sql[] =
    "LOCK TABLE ONLY :\"outbox\" IN ACCESS SHARE MODE;"
    "SELECT attname, quote_ident(attname), atttypid, coalesce(nullif(typbasetype, 0), atttypid),"
    "  format_type(atttypid, -1), typcategory = 'A', attnotnull, EXISTS (" INDEX_SQL "),"
    "  EXISTS (" INDEX_SQL " AND indisunique AND indnkeyatts = 1), seqrelid, seqcache,"
    "  attrelid, baton.signature(attrelid), attrelid IN (SELECT partrelid FROM "
    "pg_partitioned_table), attnum "
    "FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_sequence"
    "  ON seqincrement > 0 AND NOT seqcycle AND seqrelid = CASE WHEN attnum > 0 AND NOT "
    "attisdropped"
    "    THEN pg_get_serial_sequence(:'outbox', attname)::regclass END "
    "WHERE attrelid = :'outbox'::regclass AND attnum > 0 AND NOT attisdropped"
    "  AND (attgenerated = '' OR $1 <> 'wal') ORDER BY attnum";

static const struct {
    uint32_t oid;
    uint32_t array_oid;
    enum value_type type;
} builtin_types[] = {
    {16, 1000, TYPE_BOOLEAN},   {17, 1001, TYPE_BYTEA},       {20, 1016, TYPE_BIGINT},
    {21, 1005, TYPE_SMALLINT},  {23, 1007, TYPE_INTEGER},     {25, 1009, TYPE_TEXT},
    {114, 199, TYPE_JSON},      {700, 1021, TYPE_REAL},       {701, 1022, TYPE_DOUBLE},
    {1043, 1015, TYPE_TEXT},    {1114, 1115, TYPE_TIMESTAMP}, {1184, 1185, TYPE_TIMESTAMPTZ},
    {1700, 1231, TYPE_NUMERIC}, {2950, 2951, TYPE_UUID},      {3802, 3807, TYPE_JSON},
};

static void describe_builtin(uint32_t oid, struct column *column)
{
    for (size_t i = 0; i < count_of(builtin_types); i++)
        if (oid == builtin_types[i].oid || oid == builtin_types[i].array_oid) {
            column->type = builtin_types[i].type;
            column->array = oid == builtin_types[i].array_oid;
        }
}

void shape_describe(const struct shape *shape, uint32_t type_oid, struct column *column)
{
    describe_builtin(type_oid, column);
    for (size_t i = 0; i < shape->count; i++)
        if (shape->type_oids[i] == type_oid && strcmp(shape->columns[i].name, column->name) == 0)
            *column = shape->columns[i];
}

static uint32_t oid_at(const PGresult *result, int row, int column)
{
    return strtoul(PQgetvalue(result, row, column), NULL, 10);
}

static void take_columns(struct shape *shape, const PGresult *attributes)
{
    shape->count = PQntuples(attributes);
    shape->columns = allocate(shape->count * sizeof *shape->columns);
    shape->type_oids = allocate(shape->count * sizeof *shape->type_oids);
    for (int i = 0; i < PQntuples(attributes); i++) {
        struct column *column = &shape->columns[i];
        snprintf(column->name, sizeof column->name, "%s",
                 PQgetvalue(attributes, i, ATTRIBUTE_NAME));
        column->array = session_is_true(attributes, i, ATTRIBUTE_ARRAY);
        column->nullable = !session_is_true(attributes, i, ATTRIBUTE_NOT_NULL);
        describe_builtin(oid_at(attributes, i, ATTRIBUTE_BASE_OID), column);
        shape->type_oids[i] = oid_at(attributes, i, ATTRIBUTE_TYPE_OID);
        shape->unmoved_count += oid_at(attributes, i, ATTRIBUTE_NUMBER) == (uint32_t)i + 1;
    }
}

static char *name_of(const PGresult *attributes, int column)
{
    return column == NO_COLUMN
               ? NULL
               : text_format("o.%s", PQgetvalue(attributes, column, ATTRIBUTE_QUOTED));
}

/* A cast would strip char(n) and extend inet, unlike the WAL, and give one entity two keys. */
static const char *text_sql(const PGresult *attributes, int column)
{
    enum {
        INET_OID = 869,
        CHAR_OID = 1042
    };
    uint32_t type = oid_at(attributes, column, ATTRIBUTE_BASE_OID);
    return type == INET_OID || type == CHAR_OID
               ? "$!1CASE WHEN o.$!2 IS NOT NULL THEN concat(o.$!2) END"
               : "$!1o.$!2::text";
}

static void name_columns(struct shape *shape, const PGresult *attributes, int id, int order)
{
    struct buffer select = {0};
    for (int i = 0; i < PQntuples(attributes); i++)
        sql_append(&select, binding_reads(shape->binding, i) ? text_sql(attributes, i) : "$!1NULL",
                   NULL, SQL_VALUES(i ? ", " : "", PQgetvalue(attributes, i, ATTRIBUTE_QUOTED)));
    shape->select = buffer_take_text(&select);
    enum value_type type = shape->columns[id].type;
    shape->id_is_integer = type == TYPE_SMALLINT || type == TYPE_INTEGER || type == TYPE_BIGINT;
    shape->id = name_of(attributes, id);
    shape->id_type = text_copy(PQgetvalue(attributes, id, ATTRIBUTE_TYPE));
    shape->order = name_of(attributes, order);
    shape->order_by =
        order == id ? text_copy(shape->id) : text_format("%s, %s", shape->order, shape->id);
    if (order == id && shape->id_is_integer && !PQgetisnull(attributes, id, ATTRIBUTE_SEQUENCE))
        shape->sequence = text_copy(PQgetvalue(attributes, id, ATTRIBUTE_SEQUENCE));
    shape->time = name_of(attributes, binding_column(shape->binding, ROLE_TIME));
    shape->delivered_at = name_of(attributes, binding_column(shape->binding, ROLE_DELIVERED_AT));
    shape->oid = oid_at(attributes, 0, ATTRIBUTE_TABLE_OID);
    shape->signature = text_copy(PQgetvalue(attributes, 0, ATTRIBUTE_SIGNATURE));
}

/* Rows are marked by id, so one that shared its id with another would be lost. The unique
 * indexes of a partitioned table must include its partition key, so there a uuid is trusted. */
static bool check_keys(const struct shape *shape, const PGresult *attributes, int id, int order,
                       struct error *error)
{
    const char *name = shape->columns[id].name;
    bool generated = (shape->columns[id].type == TYPE_UUID &&
                      session_is_true(attributes, id, ATTRIBUTE_PARTITIONED)) ||
                     !PQgetisnull(attributes, id, ATTRIBUTE_SEQUENCE);
    if (shape->columns[id].nullable ||
        !session_is_true(attributes, id, generated ? ATTRIBUTE_INDEXED : ATTRIBUTE_UNIQUE))
        return fail(error, "its id column %s must be NOT NULL, with a unique index", name);
    if (binding_column(shape->binding, ROLE_ORDER) == NO_COLUMN && !shape->id_is_integer)
        return fail(error,
                    "its id column %s does not tell the order of writing; under `columns`, set "
                    "order to a column that does, or use mode wal",
                    name);
    if (strtoll(PQgetvalue(attributes, order, ATTRIBUTE_CACHE), NULL, 10) > 1)
        return fail(error,
                    "the sequence of column %s has a cache, so it does not follow the order of "
                    "writing; ALTER SEQUENCE ... CACHE 1",
                    shape->columns[order].name);
    return true;
}

static bool bind_columns(struct shape *shape, const PGresult *attributes,
                         const struct postgres_options *options, struct error *error)
{
    take_columns(shape, attributes);
    shape->binding =
        binding_make(options->mapping, shape->columns, shape->count, options->table.display, error);
    if (!shape->binding)
        return false;
    int id = binding_column(shape->binding, ROLE_ID);
    int order = binding_column(shape->binding, ROLE_ORDER);
    order = order == NO_COLUMN ? id : order;
    name_columns(shape, attributes, id, order);
    if (options->clean && !shape->delivered_at)
        return fail(error, "clean needs a column for delivered_at");
    if (!postgres_consumes_rows(options))
        return true;
    if (options->min_age_us && !shape->time)
        return fail(error, "min_age needs a column for time");
    return check_keys(shape, attributes, id, order, error);
}

static char *make_mark(const struct postgres_options *options, const char *assignments)
{
    struct buffer sql = {0};
    sql_append(&sql,
               options->mode == MODE_DELETE ? "DELETE FROM :\"outbox\" o"
                                            : "UPDATE :\"outbox\" o SET $!1",
               &options->table, SQL_VALUES(assignments));
    return buffer_take_text(&sql);
}

/* Each is tried now, so that a mistake or a missing privilege shows before anything is sent. */
static bool take_fragments(struct shape *shape, PGconn *connection,
                           const struct source_config *config, struct error *error)
{
    const struct postgres_options *options = postgres_options_of(config);
    const struct setting *const *given = options->mapping->fragments;
    bool marks = options->mode == MODE_MARK;
    PGresult *result =
        session_query(connection, config,
                      "SELECT coalesce(p, 'true'), m, coalesce(baton.expand(:'outbox', $3), m),"
                      "  coalesce(baton.expand(:'outbox', $4), 'NOT (' || p || ')') "
                      "FROM baton.expand(:'outbox', $1) p, baton.expand(:'outbox', $2) m",
                      SQL_VALUES(setting_value(given[FRAGMENT_PENDING]),
                                 marks ? setting_value(given[FRAGMENT_MARK]) : NULL,
                                 marks ? setting_value(given[FRAGMENT_MARK_PARKED]) : NULL,
                                 options->clean ? setting_value(given[FRAGMENT_DELIVERED]) : NULL),
                      error);
    if (!result)
        return false;
    shape->pending = text_format("(%s)", PQgetvalue(result, 0, 0));
    shape->mark = make_mark(options, PQgetvalue(result, 0, 1));
    shape->mark_parked = make_mark(options, PQgetvalue(result, 0, 2));
    shape->delivered = text_format("(%s)", PQgetvalue(result, 0, 3));
    PQclear(result);
    if (options->clean &&
        !session_run(connection, config, "EXPLAIN DELETE FROM :\"outbox\" o WHERE $!1",
                     SQL_VALUES(shape->delivered), error))
        return fail_within(error, "cannot clean %s", options->table.display);
    return session_run(connection, config,
                       "EXPLAIN SELECT $!1 FROM :\"outbox\" o ORDER BY $!2;"
                       "EXPLAIN $!3 WHERE $!5; EXPLAIN $!4 WHERE $!5",
                       SQL_VALUES(shape->select, shape->order_by, shape->mark, shape->mark_parked,
                                  shape->pending),
                       error) ||
           fail_within(error, "cannot read and %s the rows of %s", options->mode_name,
                       options->table.display);
}

struct shape *shape_read(PGconn *connection, const struct source_config *config,
                         struct error *error)
{
    const struct postgres_options *options = postgres_options_of(config);
    PGresult *attributes =
        session_query(connection, config, attributes_sql, SQL_VALUES(options->mode_name), error);
    if (!attributes)
        return NULL;
    struct shape *shape = allocate(sizeof *shape);
    bool ok =
        (bind_columns(shape, attributes, options, error) ||
         fail_within(error, "table %s does not fit its layout", options->table.display)) &&
        (!postgres_consumes_rows(options) || take_fragments(shape, connection, config, error));
    PQclear(attributes);
    if (ok)
        return shape;
    shape_free(shape);
    return NULL;
}

void shape_free(struct shape *shape)
{
    if (!shape)
        return;
    char *texts[] = {shape->signature, shape->select,       shape->id,       shape->id_type,
                     shape->order,     shape->order_by,     shape->sequence, shape->time,
                     shape->pending,   shape->delivered_at, shape->mark,     shape->mark_parked,
                     shape->delivered};
    for (size_t i = 0; i < count_of(texts); i++)
        free(texts[i]);
    binding_free(shape->binding);
    free(shape->columns);
    free(shape->type_oids);
    free(shape);
}
