# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# What PostgreSQL and PgBouncer share. Both refuse to run as root.

bin=$(postgres_bin) || true
as_owner=()
((EUID != 0)) || as_owner=(setpriv --reuid postgres --regid postgres --init-groups)

hand_to_owner() {
    ((EUID == 0)) || return 0
    chown postgres: "$@"
    chmod go+x "$state" "$dir"
    "${as_owner[@]}" test -x "$dir" ||
        die "user postgres cannot reach $dir; put BATON_SERVICES_DIR directly under /tmp"
}

postgres_url() {
    echo "postgres://baton:$(<"$dir/password")@127.0.0.1:$(<"$dir/port")/baton"
}

psql_at() {
    "$bin/psql" --no-psqlrc --dbname "$@"
}
