# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# PgBouncer in transaction mode, in front of every database of `postgres`, for the user `baton`.
# `ctl` opens its console. The settings are in $dir/pgbouncer.ini.

source "$root/scripts/lib/postgres.sh"

service_ready_line='process up'
# It waits for transactions to end, but not for clients to leave.
service_shutdown_signal=INT

service_create() {
    require_running postgres
    cd "$dir" || return
    cp "$state/postgres/password" password
    echo "\"baton\" \"$(<password)\"" >users
    cat >pgbouncer.ini <<END
[databases]
* = host=127.0.0.1 port=$(<"$state/postgres/port")

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(reserve_port port)
unix_socket_dir =
pool_mode = transaction
# Spreads a client's transactions over the server connections, as a busy pooler does.
server_round_robin = 1
server_login_retry = 1
auth_type = scram-sha-256
auth_file = $dir/users
admin_users = baton
END
    hand_to_owner pgbouncer.ini users
    postgres_url
}

service_exec() {
    PATH+=:/usr/sbin
    exec setsid "${as_owner[@]}" pgbouncer "$dir/pgbouncer.ini"
}

service_ctl() {
    psql_at "$(postgres_url)?dbname=pgbouncer" "$@"
}
