/* Writes a row, and then its change. The write locks the row, which orders the events of its key.
 */
#include "codecs/json_reader.h"
#include "io/postgres/emit.h"

enum {
    BYTEA_OID = 17,
    TEXT_OID = 25,
};

extern const char repository_sql[];

/* Parameters and results are binary, which for these types is the bytes themselves. */
static PGresult *query(PGconn *connection, const char *sql, int count, const Oid *types,
                       const char *const *values, struct error *error)
{
    int sizes[3], binary[] = {1, 1, 1};
    for (int i = 0; i < count; i++)
        sizes[i] = (int)strlen(values[i]);
    PGresult *result = PQexecParams(connection, sql, count, types, values, sizes, binary, 1);
    return emit_check_result(connection, result, error);
}

static bool command(PGconn *connection, const char *sql, struct error *error)
{
    PGresult *result = query(connection, sql, 0, NULL, NULL, error);
    bool ok = result;
    PQclear(result);
    return ok;
}

/* Returns the entity's id and state. */
static PGresult *write_row(PGconn *connection, const char *table, enum baton_change change,
                           const char *row, struct error *error)
{
    const char *verb = change == BATON_INSERT   ? "insert"
                       : change == BATON_UPDATE ? "update"
                                                : "delete";
    PGresult *plan = query(connection, repository_sql, 3, (Oid[]){TEXT_OID, BYTEA_OID, TEXT_OID},
                           (const char *[]){table, row, verb}, error);
    PGresult *written = NULL;
    if (plan && !PQgetisnull(plan, 0, 0))
        error_set(error, true, "%s", PQgetvalue(plan, 0, 0));
    else if (plan)
        written = query(connection, PQgetvalue(plan, 0, 1), 1, (Oid[]){BYTEA_OID}, &row, error);
    PQclear(plan);
    if (written && PQntuples(written) != 1) {
        error_set(error, true, "%s",
                  PQntuples(written)       ? "several rows have that key"
                  : change == BATON_INSERT ? "a trigger has dropped the row"
                                           : "there is no such row");
        PQclear(written);
        written = NULL;
    }
    if (!written)
        error_prefix(error, "cannot %s a row of %s", verb, table);
    return written;
}

static bool save(PGconn *connection, const struct baton_tracking *tracking,
                 enum baton_change change, const char *row, char **stored, struct error *error)
{
    const char *table = tracking->table ? tracking->table : tracking->entity_type;
    PGresult *written = write_row(connection, table, change, row, error);
    if (!written)
        return false;
    struct baton_record entity = {
        .id = {PQgetvalue(written, 0, 0), PQgetlength(written, 0, 0)},
        .state = {PQgetvalue(written, 0, 1), PQgetlength(written, 0, 1)},
    };
    struct baton_error cause;
    bool ok = baton_track(connection, tracking, change, &entity, 1, &cause) ||
              fail(error, "%s", cause.text);
    *stored = slice_copy(public_slice(entity.state));
    PQclear(written);
    return ok;
}

bool baton_save(PGconn *connection, const struct baton_tracking *tracking, enum baton_change change,
                const char *row, char **stored, struct baton_error *error)
{
    struct error cause;
    if (stored)
        *stored = NULL;
    if (!emit_check_tracking(tracking, change, &cause))
        return public_fail(error, "%s", cause.text);
    if (!row || row[strspn(row, " \t\r\n")] != '{' || !json_check(slice_of(row), &cause))
        return public_fail(error, "the row must be a JSON object");

    /* Either way, no failure leaves the row written without its event. */
    bool alone = PQtransactionStatus(connection) == PQTRANS_IDLE;
    if (!command(connection, alone ? "BEGIN" : "SAVEPOINT baton_save", &cause))
        return public_fail(error, "%s", cause.text);
    char *state = NULL;
    bool saved = save(connection, tracking, change, row, &state, &cause);
    if (!saved)
        PQclear(
            PQexec(connection, alone ? "ROLLBACK" : "ROLLBACK TO baton_save; RELEASE baton_save"));
    bool ok = saved && command(connection, alone ? "COMMIT" : "RELEASE baton_save", &cause);
    if (ok && stored)
        *stored = state;
    else
        free(state);
    return ok || public_fail(error, "%s", cause.text);
}
