# shellcheck shell=bash
# The benchmarks: builds and starts what the chosen suites need, and nothing else.

run_benchmarks() {
    need_rust
    cd "$ROOT"
    local bench=$CARGO_TARGET_DIR/release/rtd-bench list needs need bins=() servers=()
    cargo build --release --workspace --bin rtd-bench
    list=$(mktemp)
    "$bench" --write-needs "$list" "$@"
    needs=$(tr ' ' '\n' <"$list" | sort --unique)
    rm "$list"
    # As after --help.
    [[ -n $needs ]] || return 0
    for need in $needs; do
        case $need in
            bin:*) bins+=(--bin "${need#*:}") ;;
            server:*) servers+=("${need#*:}") ;;
            package:*) need_packages "${need#*:}" ;;
            peer:java) build_peer ;;
            peer:flink) build_flink ;;
            peer:quix) need_quix ;;
        esac
    done >&2
    cargo build --release --workspace "${bins[@]}"
    ((${#servers[@]} == 0)) || borrow_servers "${servers[@]}" >&2
    PEER_CLASSPATH="$PEER_BUILD/classes:$PEER_BUILD/dependency/*" \
        FLINK_CLASSPATH="$FLINK_BUILD/classes:$FLINK_BUILD/dependency/*" \
        BENCH_OUT=${BENCH_OUT:-$CARGO_TARGET_DIR/bench} BROKER_PID_FILE=$SERVERS_DATA/kafka/pid \
        QUIX_PYTHON=$QUIX_VENV/bin/python "$bench" "$@"
}
