# shellcheck shell=bash
# The Rust build environment.

# Must be the version that the `rocksdb` crate bundles, since its bindings come from those headers.
ROCKSDB_VERSION=11.8.1

# Enough for a build without RocksDB.
need_compiler() {
    has cargo || fail "Rust is missing; install it from https://rustup.rs"
    need_packages build-essential pkg-config libssl-dev zlib1g-dev
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}
}

need_rust() {
    need_compiler
    need_packages libclang-dev
    use_prebuilt_rocksdb
}

use_prebuilt_rocksdb() {
    local prefix=$CACHE/rocksdb-$ROCKSDB_VERSION
    if [[ -z ${ROCKSDB_LIB_DIR:-} ]]; then
        if has micromamba; then
            cached "$prefix" download_rocksdb "$prefix"
        elif [[ ! -e $prefix/.complete ]]; then
            say "no micromamba: the first build compiles RocksDB (about 10 minutes on two cores)"
            return
        fi
        export ROCKSDB_LIB_DIR=$prefix/lib
    fi
    local rpath="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR" flags
    for flags in RUSTFLAGS RUSTDOCFLAGS; do
        [[ ${!flags:-} == *"$rpath"* ]] || export "$flags=${!flags:+${!flags} }$rpath"
    done
}

download_rocksdb() {
    say "installing RocksDB $ROCKSDB_VERSION from conda-forge into $1"
    micromamba create --yes --quiet -p "$1" -c conda-forge "rocksdb=$ROCKSDB_VERSION"
}

# Builds RocksDB only for a user whose state is in it.
run_rtd() {
    local features=(--no-default-features)
    need_compiler
    if has_rocksdb_state "$@"; then
        need_rust
        features=()
    fi
    exec cargo run --manifest-path "$ROOT/Cargo.toml" --profile quick -p rtd "${features[@]}" -- run "$@"
}

has_rocksdb_state() {
    local folder=${STATE_DIR:-${XDG_STATE_HOME:-$HOME/.local/state}/rtd}
    while (($#)); do
        case $1 in
            --state-dir) folder=${2:-} ;;
            --state-dir=*) folder=${1#*=} ;;
        esac
        shift
    done
    [[ -n $(find "$folder/" -maxdepth 3 -name CURRENT -print -quit 2>/dev/null) ]]
}

lint_rust() {
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo clippy -p kstreams --no-default-features -- -D warnings
    # The records and the test driver must build without a Kafka client.
    ! cargo tree --edges normal -p kstreams-core -p rtd-model | grep rdkafka || fail "the core needs rdkafka"
}
