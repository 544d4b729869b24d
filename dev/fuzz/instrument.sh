#!/usr/bin/env bash
# Cargo's RUSTC_WORKSPACE_WRAPPER: adds libFuzzer's coverage counters to this workspace's crates.
# Dependencies are not built again, and the results are kept apart from ordinary builds.
set -euo pipefail

[[ -n ${CARGO_CRATE_NAME:-} && $CARGO_CRATE_NAME != build_script_* ]] || exec "$@"
exec "$@" -C opt-level=1 -C lto=off -C debug-assertions=on -C overflow-checks=on \
    -C llvm-args=-simplifycfg-branch-fold-threshold=0 \
    -C passes=sancov-module \
    -C llvm-args=-sanitizer-coverage-level=3 \
    -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
    -C llvm-args=-sanitizer-coverage-pc-table \
    -C llvm-args=-sanitizer-coverage-trace-compares
