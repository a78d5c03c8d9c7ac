# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# RabbitMQ, with the administrator `baton`. It also listens for TLS on the port in $dir/tls_port,
# with the files of scripts/certificates in $dir. A client certificate is optional there, but is
# verified if given, and allows an EXTERNAL login under its common name.
# BATON_RABBITMQ_BIN names a directory with another version's commands, and its Erlang's.

service_ready_line='Server startup complete'

# The commands on PATH are wrappers that insist on the system-wide instance and its user.
bin=${BATON_RABBITMQ_BIN:-/usr/lib/rabbitmq/bin}

service_create() {
    local port password
    port=$(reserve_port port)
    password=$(random_hex 12)
    reserve_port epmd_port >/dev/null
    reserve_port distribution_port >/dev/null
    "$root/scripts/certificates" "$dir"
    echo '[rabbitmq_auth_mechanism_ssl].' >"$dir/enabled_plugins"
    cat >"$dir/rabbitmq.conf" <<END
listeners.tcp.1 = 127.0.0.1:$port
listeners.ssl.1 = 127.0.0.1:$(reserve_port tls_port)
ssl_options.cacertfile = $dir/ca.pem
ssl_options.certfile = $dir/server.pem
ssl_options.keyfile = $dir/server.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
ssl_cert_login_from = common_name
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = AMQPLAIN
auth_mechanisms.3 = EXTERNAL
default_user = baton
default_pass = $password
END
    echo "amqp://baton:$password@127.0.0.1:$port"
}

# Points every file and port at this instance, and away from a system-wide one.
export_environment() {
    ERL_EPMD_PORT=$(<"$dir/epmd_port")
    RABBITMQ_DIST_PORT=$(<"$dir/distribution_port")
    export ERL_EPMD_PORT RABBITMQ_DIST_PORT
    export PATH=$bin:$PATH HOME=$dir LC_ALL=C.UTF-8 ERL_EPMD_ADDRESS=127.0.0.1
    # ERL_AFLAGS also reaches rabbitmqctl and the short-lived nodes that the server spawns.
    export ERL_AFLAGS='-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}'
    export RABBITMQ_NODENAME=baton@localhost RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD=none
    export RABBITMQ_CONFIG_FILE=$dir/rabbitmq.conf RABBITMQ_CONF_ENV_FILE=$dir/rabbitmq-env.conf
    export RABBITMQ_ADVANCED_CONFIG_FILE=$dir/advanced.config
    export RABBITMQ_ENABLED_PLUGINS_FILE=$dir/enabled_plugins
    export RABBITMQ_MNESIA_BASE=$dir/data RABBITMQ_LOG_BASE=$dir RABBITMQ_LOGS=-
}

service_exec() {
    export_environment
    # Left to itself, Erlang starts epmd as a daemon that never ends. This one dies with the server.
    setsid setpriv --pdeathsig KILL epmd &
    # With input allowed, the start script becomes the Erlang VM instead of staying its parent.
    RABBITMQ_ALLOW_INPUT=1 exec setsid "$bin/rabbitmq-server" -noinput
}

service_ctl() {
    export_environment
    "$bin/rabbitmqctl" "$@"
}
