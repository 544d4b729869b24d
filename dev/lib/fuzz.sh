# shellcheck shell=bash
# Builds the fuzzer and runs its targets, one process at a time.

# The whole workspace is selected so that dependencies keep the features of `./x test`'s build.
FUZZER=(--workspace --bin rtd-fuzz --features rtd-fuzz/engine)

run_fuzzer() {
    local seconds=60 target='' input='' failed=0
    while (($#)); do
        case $1 in
            --seconds) seconds=${2:-} && shift ;;
            --replay) input=${2:?--replay needs a file} && shift ;;
            -*) fail "usage: ./x fuzz [TARGET] [--seconds N] [--replay FILE]" ;;
            *) target=$1 ;;
        esac
        shift || true
    done
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "--seconds needs a number above 0"
    [[ -z $input || -n $target ]] || fail "--replay needs a TARGET"

    need_rust
    RUSTC_WORKSPACE_WRAPPER=$ROOT/dev/fuzz/instrument.sh \
        cargo build --manifest-path "$ROOT/Cargo.toml" "${FUZZER[@]}"
    local fuzzer=$CARGO_TARGET_DIR/debug/rtd-fuzz targets
    targets=$("$fuzzer")
    [[ -z $target ]] || grep -qxF "$target" <<<"$targets" ||
        fail "the targets are: $(xargs <<<"$targets")"
    [[ -z $input ]] || exec "$fuzzer" "$target" --replay "$input"

    for target in ${target:-$targets}; do
        fuzz_target "$fuzzer" "$target" "$seconds" || failed=1
    done
    return "$failed"
}

# fuzz_target FUZZER TARGET SECONDS
fuzz_target() {
    local folder=$CACHE/fuzz/$2
    mkdir -p "$folder"
    if "$1" "$2" --folder "$folder" --seconds "$3" 2>"$folder/log"; then
        awk -v name="$2" '$2 == "DONE" { edges = $4; memory = $NF }
            $1 == "Done" { printf "%-8s %9d runs %4d s %6d edges %7s\n", name, $2, $5, edges, memory }' \
            "$folder/log"
    else
        grep -v '^#[0-9]' "$folder/log" | tail -n 40 | cut -c1-400 >&2
        say "$2 FAILED; the input is in $folder/findings, for: ./x fuzz $2 --replay FILE"
        return 1
    fi
}

lint_fuzzer() { cargo clippy "${FUZZER[@]}" -- -D warnings; }
