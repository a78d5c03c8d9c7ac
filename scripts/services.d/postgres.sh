# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# PostgreSQL, with the superuser and database `baton`. The cluster is $dir/data.
# BATON_POSTGRES_SHARED_BUFFERS (default 1GB) applies to a new instance.

service_ready_line='database system is ready to accept connections'
# A fast shutdown: TERM would wait for every client to leave.
service_shutdown_signal=INT

bin=$(postgres_bin) || true
# PostgreSQL refuses to run as root.
as_owner=()
((EUID != 0)) || as_owner=(setpriv --reuid postgres --regid postgres --init-groups)

hand_to_owner() {
    ((EUID == 0)) || return 0
    chown postgres: "$@"
    chmod go+x "$state" "$dir"
    "${as_owner[@]}" test -x "$dir" ||
        die "user postgres cannot reach $dir; put BATON_SERVICES_DIR directly under /tmp"
}

service_create() {
    local port password
    port=$(reserve_port port)
    password=$(random_hex 12)
    cd "$dir" || return
    mkdir data
    echo "$password" >password
    hand_to_owner data password
    "${as_owner[@]}" "$bin/initdb" --pgdata data --username baton --pwfile password \
        --auth scram-sha-256 --encoding UTF8 --locale C --no-sync --no-instructions >&2
    "${as_owner[@]}" "$bin/postgres" --single -D data postgres <<<'CREATE DATABASE baton' >&2
    cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 200
max_prepared_transactions = 50
wal_level = logical
shared_buffers = ${BATON_POSTGRES_SHARED_BUFFERS:-1GB}
max_wal_size = 16GB
# Unlike the default, this leaves nothing in /dev/shm after a kill -9.
dynamic_shared_memory_type = mmap
END
    echo "postgres://baton:$password@127.0.0.1:$port/baton"
}

service_exec() {
    exec setsid "${as_owner[@]}" "$bin/postgres" -D "$dir/data"
}

# The System V segment outlives its processes, and an unreaped postmaster looks alive to the next.
service_after_kill() {
    local segment
    [[ -f $dir/data/postmaster.pid ]] || return 0
    segment=$(awk 'NR == 7 { print $2 }' "$dir/data/postmaster.pid")
    [[ -z $segment ]] || "${as_owner[@]}" ipcrm --shmem-id "$segment" || true
    rm "$dir/data/postmaster.pid"
}

service_ctl() {
    "$bin/psql" --no-psqlrc --dbname "$(<"$dir/url")" "$@"
}
