# shellcheck shell=bash
# The Rust build environment.

# Must be the version that the `rocksdb` crate bundles, since its bindings come from those headers.
ROCKSDB_VERSION=11.8.1

need_rust() {
    has cargo || fail "Rust is missing; install it from https://rustup.rs"
    need_packages build-essential pkg-config libssl-dev zlib1g-dev libclang-dev
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}
    use_prebuilt_rocksdb
}

use_prebuilt_rocksdb() {
    local prefix=$CACHE/rocksdb-$ROCKSDB_VERSION
    if [[ -z ${ROCKSDB_LIB_DIR:-} ]]; then
        if has micromamba; then
            cached "$prefix" download_rocksdb "$prefix"
        elif [[ ! -e $prefix/.complete ]]; then
            say "no micromamba: the first build compiles RocksDB (about 16 minutes on two cores)"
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

install_rtd() {
    cargo install --locked --path "$ROOT/apps/rtd" "$@"
    [[ -z ${ROCKSDB_LIB_DIR:-} ]] || say "rtd loads RocksDB from $ROCKSDB_LIB_DIR: keep that folder"
}

lint_rust() {
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo clippy -p kstreams --no-default-features -- -D warnings
}
