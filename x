#!/usr/bin/env bash
# The project's front door. Each command installs what it needs and says so.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/kstreams

source "$ROOT/dev/lib/system.sh"
source "$ROOT/dev/lib/rust.sh"
source "$ROOT/dev/lib/fuzz.sh"
source "$ROOT/dev/lib/java.sh"
source "$ROOT/dev/lib/kafka.sh"
source "$ROOT/dev/lib/python.sh"
source "$ROOT/dev/lib/web.sh"
source "$ROOT/dev/lib/servers.sh"
source "$ROOT/dev/lib/deployment.sh"
source "$ROOT/dev/lib/bench.sh"
source "$ROOT/dev/lib/chaos.sh"
source "$ROOT/dev/lib/package.sh"

usage() {
    cat <<USAGE
Usage: ./x COMMAND [ARGS]

  run [ARGS]              Build rtd quickly and start \`rtd run ARGS\` (offline: --simulate)
  install [--root DIR]    Install rtd into cargo's bin folder, or into DIR/bin
  package --out DIR       Make a .tar.gz and a .deb with every binary
  test [ARGS]             Run \`cargo test --workspace ARGS\` against local servers
  lint                    Check formatting, lints and types in every language
  bench [SUITE] [--json]  Compare with Kafka Streams and others (--help lists the options)
  conformance [--seed N]  Check each operator against Kafka Streams on random input
  simulate [--seed N]     Run the library through random faults on a stand-in cluster, 10,000 times
  chaos [--seed N]        Run the pipeline on three brokers through 200 faults
  fuzz [TARGET]           Fuzz the parsers, for --seconds N each (60)
  up [SERVER...]          Start local servers on loopback: $(usual_servers | xargs)
  down [SERVER...]        Stop them, keeping their data
  crash [SERVER...]       End them with SIGKILL
  freeze, thaw SERVER...  Halt them with SIGSTOP, and let them go on
  wipe                    Stop them all and delete their data
  env                     Print their addresses, for: eval "\$(./x env)"
  cargo ARGS              Run cargo with the project's build environment
  python ARGS             Run Python with the tests' packages
  connect-classpath       Print the class path of the tests' Kafka Connect worker

Downloads, builds and server data live in $CACHE.
SERVER_SET=1 to 99 selects a separate set of servers, with its own ports and data.
USAGE
}

run_tests() {
    need_rust
    need_python
    need_browser
    need_packages mosquitto mosquitto-clients tcpdump
    cd "$ROOT"
    # With the tests, so that both get the same features and share one build.
    cargo build --workspace --bins --tests
    borrow_servers
    # Most tests wait for a server or a timeout, not for the CPU.
    RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((2 * $(nproc)))} cargo test --workspace "$@"
}

run_lints() {
    need_rust
    cd "$ROOT"
    lint_rust
    lint_fuzzer
    need_command shellcheck shellcheck
    shellcheck --external-sources --source-path="$ROOT" --check-sourced x .ci/run \
        dev/{fuzz,package}/*.sh dev/servers/{,*/}*.sh
    lint_connect
    lint_compose
    lint_alerts
    lint_python
    lint_java
    lint_web
}

run_conformance() {
    need_rust
    cd "$ROOT"
    build_peer
    PEER_CLASSPATH="$PEER_BUILD/classes:$PEER_BUILD/dependency/*" \
        cargo run --quiet --bin kstreams-conformance -- "$@"
}

command=${1:-help}
shift || true
case $command in
    run) run_rtd "$@" ;;
    install) install_rtd "$@" ;;
    package) make_packages "$@" ;;
    test) run_tests "$@" ;;
    lint) run_lints ;;
    bench) run_benchmarks "$@" ;;
    conformance) run_conformance "$@" ;;
    simulate) need_rust; cd "$ROOT"; exec cargo run --quiet --bin kstreams-simulation -- "$@" ;;
    chaos) run_chaos "$@" ;;
    fuzz) run_fuzzer "$@" ;;
    up) start_servers "$@" ;;
    down) stop_servers "$@" ;;
    crash) end_servers KILL "$@" ;;
    freeze) signal_servers STOP "$@" ;;
    thaw) signal_servers CONT "$@" ;;
    wipe) wipe_servers ;;
    env) server_exports ;;
    cargo) need_rust; exec cargo "$@" ;;
    python) need_python; exec "$VENV/bin/python" "$@" ;;
    connect-classpath) connect_classpath ;;
    help | -h | --help) usage ;;
    *) usage >&2; fail "unknown command: $command" ;;
esac
