#include "database.h"

#include "tool.h"

PGconn *database_connect(const char *url)
{
    PGconn *connection = PQconnectdb(url);
    if (PQstatus(connection) != CONNECTION_OK)
        tool_fail("%s", PQerrorMessage(connection));
    return connection;
}

PGresult *database_check(PGconn *connection, PGresult *result)
{
    if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
        tool_fail("%s", PQerrorMessage(connection));
    return result;
}
