#include "io/runtime/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/units.h"

static int connect_to(const struct addrinfo *address, int64_t timeout_us)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* These bound the connect and the TLS handshake. The reactors take no notice of them. */
    struct timeval timeout = {timeout_us / SECOND, timeout_us % SECOND};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, address->ai_addr, address->ai_addrlen) == 0)
        return fd;
    int failure = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(fd);
    errno = failure;
    return -1;
}

static bool connect_tcp(const struct dial_options *options, int *fd, struct error *error)
{
    char port[8];
    snprintf(port, sizeof port, "%d", options->port);
    struct addrinfo *addresses;
    int result = getaddrinfo(options->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                             &addresses);
    if (result != 0)
        return fail_for_now(error, "cannot find host %s: %s; check its name", options->host,
                            gai_strerror(result));
    for (const struct addrinfo *address = addresses; address && *fd < 0; address = address->ai_next)
        *fd = connect_to(address, options->timeout_us);
    int failure = errno;
    freeaddrinfo(addresses);
    return *fd >= 0 ||
           fail_for_now(error, "cannot connect: %s; check the address, and that the server runs",
                        strerror(failure));
}

const char *tls_failure(void)
{
    unsigned long first = ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first))
                                                 : ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason ? reason : "the connection closed";
}

/* An encrypted key must fail, not prompt on the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *context)
{
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

static bool load_files(SSL_CTX *context, const struct dial_options *options, struct error *error)
{
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    const char *bad = NULL;
    if (!(options->ca_file ? SSL_CTX_load_verify_file(context, options->ca_file)
                           : SSL_CTX_set_default_verify_paths(context)))
        bad = options->ca_file ? options->ca_file : "the system's certificate authorities";
    else if (options->cert_file && !SSL_CTX_use_certificate_chain_file(context, options->cert_file))
        bad = options->cert_file;
    else if (options->cert_file &&
             (!SSL_CTX_use_PrivateKey_file(context, options->key_file, SSL_FILETYPE_PEM) ||
              !SSL_CTX_check_private_key(context)))
        bad = options->key_file;
    return !bad ||
           fail(error, "cannot load %s: %s; check that it is a readable, unencrypted PEM file", bad,
                tls_failure());
}

static SSL *make_session(const struct dial_options *options, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    invariant(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION));
    SSL *tls = NULL;
    if (load_files(context, options, error))
        invariant((tls = SSL_new(context)));
    SSL_CTX_free(context);
    return tls;
}

static bool shake_hands(const struct dial_options *options, struct socket *socket,
                        struct error *error)
{
    SSL *tls = socket->tls = make_session(options, error);
    if (!tls)
        return false;
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    if (SSL_set1_host(tls, options->host) && SSL_set_tlsext_host_name(tls, options->host) &&
        SSL_set_fd(tls, socket->fd) && SSL_connect(tls) == 1)
        return true;
    long verdict = SSL_get_verify_result(tls);
    bool refused = ERR_GET_LIB(ERR_peek_last_error()) == ERR_LIB_SSL &&
                   ERR_GET_REASON(ERR_peek_last_error()) != SSL_R_UNEXPECTED_EOF_WHILE_READING;
    const char *reason = tls_failure();
    if (verdict != X509_V_OK)
        return fail(error,
                    "the server's certificate is not trusted: %s; check the host name and ca_file",
                    X509_verify_cert_error_string(verdict));
    error_set(
        error, refused,
        "the TLS handshake failed: %s; check that this port speaks TLS, and any client certificate",
        reason);
    return false;
}

bool dial(const struct dial_options *options, struct socket *socket, struct error *error)
{
    *socket = (struct socket){.fd = -1};
    if (connect_tcp(options, &socket->fd, error) &&
        (!options->tls || shake_hands(options, socket, error)))
        return true;
    socket_close(socket);
    return false;
}

void socket_close(struct socket *socket)
{
    SSL_free(socket->tls);
    if (socket->fd >= 0)
        close(socket->fd);
    *socket = (struct socket){.fd = -1};
}
