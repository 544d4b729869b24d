# shellcheck shell=bash
# Python, for the tests that use Confluent's client as an independent reader and writer, and for
# the benchmark's Quix Streams peer, which needs an older version of that client.

VENV=$CACHE/python-$(fingerprint "$ROOT/dev/requirements.txt")
QUIX_VENV=$CACHE/quix-$(fingerprint "$ROOT/dev/bench/quix/requirements.txt")

need_python() { cached "$VENV" create_venv "$VENV" dev/requirements.txt; }

need_quix() { cached "$QUIX_VENV" create_venv "$QUIX_VENV" dev/bench/quix/requirements.txt; }

# create_venv FOLDER REQUIREMENTS
create_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    say "installing the packages in $2 into $1"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet -r "$ROOT/$2"
}

lint_python() {
    need_python
    need_quix
    "$VENV/bin/ruff" format --no-cache --check dev
    "$VENV/bin/ruff" check --no-cache dev
    "$VENV/bin/mypy" --cache-dir "$CACHE/mypy" --strict --exclude dev/bench/quix dev
    "$VENV/bin/mypy" --cache-dir "$CACHE/mypy-quix" --strict \
        --python-executable "$QUIX_VENV/bin/python" dev/bench/quix
}
