# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# Redis, with an append-only file so that its data survives `kill`.

service_ready_line='Ready to accept connections'

service_create() {
    local port
    port=$(reserve_port port)
    echo "redis://127.0.0.1:$port"
}

service_exec() {
    exec setsid redis-server --bind 127.0.0.1 --port "$(<"$dir/port")" --dir "$dir" \
        --save '' --appendonly yes
}

service_ctl() {
    redis-cli -u "$(<"$dir/url")" "$@"
}
