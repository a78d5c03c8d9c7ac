# shellcheck shell=bash
# Sourced first by every script. Messages go to stderr, so that stdout carries only results.

set -euo pipefail
shopt -s inherit_errexit

# shellcheck disable=SC2034 # Used by the scripts that source this file.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
# The one that sees apt's modules; the python3 on PATH may be another.
# shellcheck disable=SC2034
python=/usr/bin/python3

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Prints the comment that opens the running script, and exits as for bad usage.
usage() {
    sed -n '2,/^$/s/^# \?//p' "$0" >&2
    exit 2
}

# Debian keeps initdb and postgres off PATH, in a directory per major version. Prints the newest,
# unless BATON_POSTGRES_BIN names another.
postgres_bin() {
    local server
    server=$(compgen -G "${BATON_POSTGRES_BIN:-/usr/lib/postgresql/*/bin}/postgres" |
        sort -V | tail -n 1) || return
    echo "${server%/*}"
}
