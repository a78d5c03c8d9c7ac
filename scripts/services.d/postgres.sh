# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# PostgreSQL, with the superuser and database `baton`. The cluster is $dir/data.
# `postgres` begins as a primary and `postgres-standby` as its asynchronous streaming standby;
# `promote` and `follow` change their roles.
# BATON_POSTGRES_SHARED_BUFFERS (default 1GB) applies to a new primary.

source "$root/scripts/lib/postgres.sh"

# A standby goes on with "read-only connections".
service_ready_line='database system is ready to accept'
# A fast shutdown: TERM would wait for every client to leave.
service_shutdown_signal=INT

if [[ $name == postgres ]]; then peer=postgres-standby; else peer=postgres; fi

create_primary() {
    random_hex 12 >password
    mkdir data
    hand_to_owner data password
    "${as_owner[@]}" "$bin/initdb" --pgdata data --username baton --pwfile password \
        --auth scram-sha-256 --encoding UTF8 --locale C --no-sync
    "${as_owner[@]}" "$bin/postgres" --single -D data postgres <<<'CREATE DATABASE baton'
    cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 200
max_prepared_transactions = 50
wal_level = logical
shared_buffers = ${BATON_POSTGRES_SHARED_BUFFERS:-1GB}
max_wal_size = 16GB
wal_retrieve_retry_interval = 200ms
# Unlike the default, this leaves nothing in /dev/shm after a kill -9.
dynamic_shared_memory_type = mmap
END
}

create_standby() {
    local upstream
    upstream=$(<"$state/$peer/url")
    cp "$state/$peer/password" password
    mkdir data
    hand_to_owner data password
    # So that the standby can catch up after either has been down.
    psql_at "$upstream" -c "ALTER SYSTEM SET wal_keep_size = '1GB'" -c 'SELECT pg_reload_conf()'
    "${as_owner[@]}" "$bin/pg_basebackup" --dbname "$upstream" --pgdata data \
        --write-recovery-conf --checkpoint fast --no-sync --no-manifest
}

service_create() {
    cd "$dir" || return
    reserve_port port >/dev/null
    if [[ $name == postgres ]]; then
        create_primary >&2
    else
        require_running "$peer"
        create_standby >&2
    fi
    postgres_url
}

# The port is not in the configuration, which a standby copies.
service_exec() {
    exec setsid "${as_owner[@]}" "$bin/postgres" -D "$dir/data" -p "$(<"$dir/port")"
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
    psql_at "$(<"$dir/url")" "$@"
}

command_promote() {
    local promoted
    require_running "$name"
    promoted=$(service_ctl --tuples-only --no-align --command \
        "SELECT CASE WHEN pg_is_in_recovery() THEN pg_promote(true, $start_timeout_s) ELSE true END")
    [[ $promoted == t ]] || die_with_log "was not promoted after $start_timeout_s s"
}

command_follow() {
    require_running "$peer"
    command_kill
    mkdir -p "$dir"
    cd "$dir" || return
    [[ -f port ]] || reserve_port port
    rm -rf data url
    logging_failure "could not copy $peer" create_standby >>"$log"
    postgres_url >url
    command_start
}
