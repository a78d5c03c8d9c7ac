# shellcheck shell=bash
# Follows background servers through pid files. A file holds the pid and the process's start time,
# so that a stale one never leads to signalling an unrelated process with a recycled pid.

# Prints when process $1 started. Fails if it has exited, even if nobody has reaped it yet.
process_birth() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
    read -ra fields <<<"${stat##*) }"
    # The first thread turns zombie while the others still hold the process's sockets and locks.
    [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${fields[19]}"
}

process_record() {
    echo "$1 $(process_birth "$1")" >"$2"
}

# Prints the pid in file $1, if that process still runs.
process_recorded() {
    local pid birth
    [[ -f $1 ]] && read -r pid birth <"$1" || return
    [[ -n $birth && $(process_birth "$pid") == "$birth" ]] && echo "$pid"
}

# Waits for process $1 to exit, for at most $2 seconds.
process_await_exit() {
    local deadline=$((SECONDS + $2))
    while process_birth "$1" >/dev/null; do
        ((SECONDS < deadline)) || return
        sleep 0.05
    done
}

# Stops process $1 and its descendants, so that none can fork or react, and prints their pids.
# A process group would not do: PostgreSQL and Erlang give their children sessions of their own.
process_freeze_tree() {
    local child
    kill -STOP "$1" 2>/dev/null || return 0
    echo "$1"
    for child in $(pgrep --parent "$1"); do
        process_freeze_tree "$child"
    done
}

process_kill_tree() {
    local pid pids
    mapfile -t pids < <(process_freeze_tree "$1")
    kill -KILL "${pids[@]}" 2>/dev/null || true
    for pid in "${pids[@]}"; do
        process_await_exit "$pid" 30 || die "process $pid outlived kill -9; is a disk stuck?"
    done
}
