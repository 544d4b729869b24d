# shellcheck shell=bash
# Python, for the tests that use Confluent's client as an independent reader and writer.

VENV=$CACHE/python-$(fingerprint "$ROOT/dev/requirements.txt")

need_python() { cached "$VENV" create_venv; }

create_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    say "installing the packages in dev/requirements.txt into $VENV"
    python3 -m venv "$VENV"
    "$VENV/bin/pip" install --quiet -r "$ROOT/dev/requirements.txt"
}

lint_python() {
    need_python
    "$VENV/bin/ruff" format --no-cache --check dev
    "$VENV/bin/ruff" check --no-cache dev
    "$VENV/bin/mypy" --cache-dir "$CACHE/mypy" --strict dev
}
