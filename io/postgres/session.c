#include "io/postgres/session.h"

#include "base/reference.h"

enum {
    SERVER_VERSION_MIN = 130000, /* for xid8 and pg_snapshot */
};

static const char *parsed_value(const PQconninfoOption *parsed, const char *keyword)
{
    while (strcmp(parsed->keyword, keyword) != 0)
        parsed++;
    return parsed->val ? parsed->val : "";
}

/* libpq quotes what it could not parse, which may be the password. */
static void describe_bad_url(const char *message, struct error *error)
{
    int size = (int)strcspn(message, ":\"\n");
    error_set(error, true,
              "the URL is not valid (%.*s); write postgres://USER:PASSWORD@HOST:PORT/DATABASE, and "
              "percent-encode any of @ / ? %% in the password",
              size - (size && message[size - 1] == ' '), message);
}

static bool has_at_in_path(const char *url)
{
    const char *authority = strstr(url, "://");
    const char *path = authority ? strchr(authority + 3, '/') : NULL;
    return path && path[strcspn(path, "@?")] == '@';
}

/* libpq keeps a list of hosts, and a list of ports or one for all. */
static char *format_label(const char *hosts, const char *ports, const char *database)
{
    struct buffer label = {0};
    buffer_append(&label, SLICE("postgres://"));
    for (bool more = true; more; hosts++) {
        int host = (int)strcspn(hosts, ",");
        int port = (int)strcspn(ports, ",");
        more = hosts[host];
        buffer_format(&label, "%.*s%s%.*s%s", host, hosts, port ? ":" : "", port, ports,
                      more ? "," : "/");
        hosts += host;
        ports += ports[port] ? port + 1 : 0;
    }
    buffer_append(&label, slice_of(database));
    return buffer_take_text(&label);
}

char *session_label(const char *url, struct error *error)
{
    char *message = NULL;
    PQconninfoOption *parsed = PQconninfoParse(url, &message);
    if (!parsed) {
        describe_bad_url(message ? message : "out of memory", error);
        PQfreemem(message);
        return NULL;
    }
    const char *host = parsed_value(parsed, "host");
    const char *port = parsed_value(parsed, "port");
    const char *database = parsed_value(parsed, "dbname");
    char *label = NULL;
    /* A raw @ or / in a password, or & for ?, moves a piece of it into these, which messages show.
     */
    if (port[strspn(port, "0123456789,")] || (*host && strchr(host + 1, '@')) ||
        has_at_in_path(url) || strchr(host, '=') || strcasestr(database, "password=") ||
        strcasestr(parsed_value(parsed, "user"), "password="))
        describe_bad_url("bad host, port or database", error);
    else
        label = format_label(host, port, database);
    PQconninfoFree(parsed);
    return label;
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/* libpq gives no code for a failed login, so its message must tell a mistake from an outage. */
static const char *find_refusal(PGconn *connection)
{
    static const char *const signs[] = {
        "28P01",
        "28000",
        "3D000",
        "42501",
        "authentication failed",
        "no password supplied",
        "no such database",
        "no such user",
        "does not exist",
        "pg_hba.conf",
        "certificate",
        "private key",
        "SSL error",
        "not support SSL",
        " value: ",
        "invalid integer value",
        "could not match",
        "startup parameter",
        "walsender",
        "WAL sender",
    };
    const char *message = PQerrorMessage(connection);
    for (size_t i = 0; i < count_of(signs); i++)
        if (strstr(message, signs[i]))
            return strstr(message, signs[i]);
    /* Among several hosts, a standby may be about to take over. */
    const char *standby = strstr(message, "hot standby");
    return standby && !strstr(message + 1, "connection to server") ? standby : NULL;
}

static PGconn *log_in(const char *url, const char *password, bool replication, struct error *error)
{
    /* The URL overrides what stands before it, and what follows overrides the URL. */
    const char *keywords[] = {"fallback_application_name", "connect_timeout", "keepalives_idle",
                              "target_session_attrs",      "dbname",          "password",
                              "client_encoding",           "replication",     NULL};
    const char *values[] = {"baton", "10",     "30",   "primary",
                            url,     password, "UTF8", replication ? "database" : NULL,
                            NULL};
    PGconn *connection = PQconnectdbParams(keywords, values, true);
    if (PQstatus(connection) == CONNECTION_OK)
        return connection;

    /* The server's words may be in any language. Its code shows only in a second, verbose try. */
    if (!find_refusal(connection) && strstr(PQerrorMessage(connection), ":  ")) {
        PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
        PQreset(connection);
        if (PQstatus(connection) == CONNECTION_OK)
            return connection;
    }
    /* There is a line for each address tried, and more for libpq's advice. */
    const char *refusal = find_refusal(connection);
    const char *line = refusal ? refusal : PQerrorMessage(connection);
    while (line > PQerrorMessage(connection) && line[-1] != '\n')
        line--;
    const char *advice = replication ? "check that the user has REPLICATION, and that direct_url "
                                       "bypasses any connection pooler"
                                     : "check the user, password, database and TLS settings, and "
                                       "that the URL names the primary";
    error_set(error, refusal, "%.*s; %s", (int)strcspn(line, "\n"), line,
              refusal ? advice
                      : "check the address, and that the server runs and has connections to spare");
    PQfinish(connection);
    return NULL;
}

static bool prepare(PGconn *connection, struct error *error)
{
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    if (PQserverVersion(connection) < SERVER_VERSION_MIN)
        return fail(error, "the server is too old; baton needs PostgreSQL 13 or later");
    /* Such a database holds bytes of no known encoding, which must pass through unchecked. */
    const char *encoding = PQparameterStatus(connection, "server_encoding");
    if (encoding && strcmp(encoding, "SQL_ASCII") == 0 && PQsetClientEncoding(connection, encoding))
        return fail_for_now(error, "%s", PQerrorMessage(connection));
    return true;
}

static PGconn *connect_to(const struct setting *address, const struct source_config *config,
                          bool replication, struct error *error)
{
    const struct setting *secret = postgres_options_of(config)->password;
    char *url = reference_expand(address->raw, error);
    char *label = url ? session_label(url, error) : NULL;
    char *password = label && secret ? reference_expand(secret->raw, error) : NULL;
    PGconn *connection =
        label && (password || !secret) ? log_in(url, password, replication, error) : NULL;
    free(url);
    free(label);
    free(password);
    if (connection && !prepare(connection, error)) {
        PQfinish(connection);
        return NULL;
    }
    return connection;
}

PGconn *session_connect(const struct source_config *config, struct error *error)
{
    return connect_to(config->url, config, false, error);
}

PGconn *session_connect_directly(const struct source_config *config, bool replication,
                                 struct error *error)
{
    const struct setting *direct = postgres_options_of(config)->direct_url;
    return connect_to(direct ? direct : config->url, config, replication, error);
}

void session_describe(const char *sqlstate, const char *message, const char *hint,
                      struct error *error)
{
    sqlstate = sqlstate ? sqlstate : "";
    if (strcmp(sqlstate, "42501") == 0)
        hint = "grant the privileges that docs/outbox.md lists";
    /* Access rules and missing objects, bad data, constraints, and missing schemas. */
    bool permanent = strncmp(sqlstate, "42", 2) == 0 || strncmp(sqlstate, "22", 2) == 0 ||
                     strncmp(sqlstate, "23", 2) == 0 || strncmp(sqlstate, "3F", 2) == 0 ||
                     strcmp(sqlstate, SQLSTATE_HOPELESS) == 0;
    error_set(error, permanent, "%s%s%s", message ? message : "the query failed", hint ? "; " : "",
              hint ? hint : "");
}

void session_describe_result(const PGresult *result, const PGconn *connection, struct error *error)
{
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    session_describe(PQresultErrorField(result, PG_DIAG_SQLSTATE),
                     message ? message : PQerrorMessage(connection),
                     PQresultErrorField(result, PG_DIAG_MESSAGE_HINT), error);
}

static PGresult *execute(PGconn *connection, const char *sql, struct error *error)
{
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
        return result;
    session_describe_result(result, connection, error);
    PQclear(result);
    return NULL;
}

PGresult *session_query(PGconn *connection, const struct source_config *config, const char *sql,
                        const char *const *values, struct error *error)
{
    struct buffer buffer = {0};
    /* Compiling takes far longer than any of these queries. */
    buffer_append(&buffer, SLICE(SESSION_ISOLATION "SET LOCAL jit = off;"));
    sql_append(&buffer, sql, &postgres_options_of(config)->table, values);
    char *text = buffer_take_text(&buffer);
    PGresult *result = execute(connection, text, error);
    free(text);
    return result;
}

static bool clear(PGresult *result)
{
    bool ok = result;
    PQclear(result);
    return ok;
}

bool session_run(PGconn *connection, const struct source_config *config, const char *sql,
                 const char *const *values, struct error *error)
{
    return clear(session_query(connection, config, sql, values, error));
}

bool session_run_alone(PGconn *connection, const char *sql, struct error *error)
{
    return clear(execute(connection, sql, error));
}
