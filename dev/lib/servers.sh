# shellcheck shell=bash
# Starts and stops the servers in dev/servers/. Each file there is sourced in a subshell, with
# DATA set to its folder and PORT_BASE to the first of its set's 100 ports, and defines:
#
#   start     installs and configures the server, then calls `detach COMMAND...`
#   is_ready  succeeds once it takes requests
#   exports   prints its `export` lines
#
# A server inherits a lock on $DATA/lock, so "running" never rests on a process id alone.

SERVER_SET=${SERVER_SET:-0}
[[ $SERVER_SET =~ ^[1-9]?[0-9]$ ]] || fail "SERVER_SET must be a number from 0 to 99"
SERVERS_DATA=$CACHE/servers/$SERVER_SET
export PORT_BASE=$((19000 + 100 * SERVER_SET))
START_SECONDS=180
STOP_SECONDS=60

# These start only by name. While one runs, BOOTSTRAP_SERVERS is theirs.
CLUSTER=(broker-1 broker-2 broker-3)

usual_servers() { basename --suffix=.sh "$ROOT"/dev/servers/*.sh; }

all_servers() {
    usual_servers
    printf '%s\n' "${CLUSTER[@]}"
}

# Sets `selected` to the named servers, or to the usual ones and any other that is running.
select_servers() {
    selected=("$@")
    local name
    if (($# == 0)); then
        mapfile -t selected < <(usual_servers)
        for name in "${CLUSTER[@]}"; do
            ! is_running "$name" || selected+=("$name")
        done
    fi
    for name in "${selected[@]}"; do
        all_servers | grep -xF -- "$name" >/dev/null ||
            fail "unknown server '$name'; there are: $(all_servers | xargs)"
    done
}

# in_server NAME FUNCTION
in_server() {
    local DATA=$SERVERS_DATA/$1 file=${1/#broker-*/cluster/broker}
    # shellcheck source=/dev/null
    (source "$ROOT/dev/servers/$file.sh"; "$2")
}

is_running() {
    local lock=$SERVERS_DATA/$1/lock
    [[ -e $lock ]] && ! flock --shared --nonblock "$lock" true
}

# Runs a command in its own session, with nothing of the caller's terminal or pipes.
detach() (
    exec 9>"$DATA/lock"
    flock --wait 1 9 || exit 0
    cd "$DATA"
    : >log
    setsid "$@" </dev/null >>log 2>&1 &
    echo $! >pid
)

log_says() { grep -qF -- "$1" "$DATA/log"; }

start_servers() {
    select_servers "$@"
    local name
    for name in "${selected[@]}"; do
        if ! is_running "$name"; then
            say "starting $name"
            mkdir -p "$SERVERS_DATA/$name"
            in_server "$name" start
        fi
    done
    for name in "${selected[@]}"; do
        await_server "$name"
    done
}

await_server() {
    local deadline=$((SECONDS + START_SECONDS))
    until in_server "$1" is_ready; do
        if ! is_running "$1" || ((SECONDS > deadline)); then
            tail -n 20 "$SERVERS_DATA/$1/log" >&2
            fail "$1 did not start; see $SERVERS_DATA/$1/log"
        fi
        sleep 0.2
    done
    say "$1 is up"
}

stop_servers() { end_servers TERM "$@"; }

# end_servers SIGNAL [SERVER...]
end_servers() {
    local signal=$1
    shift
    select_servers "$@"
    local name data
    for name in "${selected[@]}"; do
        is_running "$name" || continue
        say "stopping $name"
        data=$SERVERS_DATA/$name
        kill -s "$signal" "$(<"$data/pid")"
        if ! flock --wait "$STOP_SECONDS" "$data/lock" true; then
            kill -KILL "$(<"$data/pid")"
            flock "$data/lock" true
        fi
    done
}

signal_servers() {
    local signal=$1 name
    shift
    select_servers "$@"
    for name in "${selected[@]}"; do
        ! is_running "$name" || kill -s "$signal" "$(<"$SERVERS_DATA/$name/pid")"
    done
}

# All at once, because Kafka's records name schemas by the registry's ids.
wipe_servers() {
    stop_servers
    rm -rf "$SERVERS_DATA"
}

server_exports() {
    select_servers
    local name
    for name in "${selected[@]}"; do
        in_server "$name" exports
    done
}

# Starts servers for the rest of this command and exports their addresses. Those that were
# already running stay up afterwards.
borrow_servers() {
    select_servers "$@"
    local name
    borrowed=()
    for name in "${selected[@]}"; do
        is_running "$name" || borrowed+=("$name")
    done
    ((${#borrowed[@]} == 0)) || trap 'stop_servers "${borrowed[@]}"' EXIT
    start_servers "$@"
    eval "$(server_exports)"
}
