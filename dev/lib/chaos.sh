# shellcheck shell=bash
# Builds what the chaos run needs, and starts it.

run_chaos() {
    need_rust
    need_packages mosquitto
    cd "$ROOT"
    local profile=dev arguments=() commit
    while (($#)); do
        case $1 in
            --release) profile=release ;;
            --upgrade-from)
                commit=$(git rev-parse --verify --short=12 "${2:?--upgrade-from needs a commit}^{commit}")
                cached "$CACHE/release-$commit" build_commit "$commit" "$CACHE/release-$commit"
                arguments+=(--old-binaries "$CACHE/release-$commit")
                shift
                ;;
            *) arguments+=("$1") ;;
        esac
        shift
    done
    build_binaries "$profile" rtd-chaos rtd-feed rtd-stream archive-sink elastic-sink mec-sink
    cargo build --profile "$profile" -p rtd-chaos-clock
    exec "$BUILT/rtd-chaos" "${arguments[@]}"
}

# build_commit COMMIT FOLDER: puts that commit's stages into FOLDER.
build_commit() {
    local stages=(rtd-feed rtd-stream elastic-sink mec-sink) work=$2/work
    say "building $1 into $2"
    mkdir -p "$work"
    git archive "$1" | tar -x -C "$work"
    CARGO_TARGET_DIR=$work/target CARGO_PROFILE_DEV_DEBUG=0 \
        "$work/x" cargo build --manifest-path "$work/Cargo.toml" --locked "${stages[@]/#/--bin=}"
    mv "${stages[@]/#/$work/target/debug/}" "$2"
    rm -r "$work"
}
