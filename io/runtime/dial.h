/* Opens a TCP connection, with TLS if asked. It blocks, so it belongs in a connector's attempt. */
#pragma once

#include <openssl/types.h>
#include <stdint.h>

#include "base/error.h"

struct dial_options {
    const char *host;
    int port;
    int64_t timeout_us;
    bool tls;              /* always verifies the certificate and the host name */
    const char *ca_file;   /* null for the system's authorities */
    const char *cert_file; /* null for no client certificate */
    const char *key_file;
};

struct socket {
    int fd;
    SSL *tls; /* may be null */
};

bool dial(const struct dial_options *options, struct socket *socket, struct error *error);
void socket_close(struct socket *socket);

/* Describes and clears this thread's last OpenSSL error. */
const char *tls_failure(void);
