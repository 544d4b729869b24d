# shellcheck shell=bash
# Node and Chromium, for the tests and linters of the live map. Building and running it needs neither.

WEB=$ROOT/dev/web

need_node() {
    need_command node nodejs
    need_command npm npm
    local stamp
    stamp=$WEB/node_modules/.installed-$(fingerprint "$WEB/package-lock.json")
    [[ ! -e $stamp ]] || return 0
    say "installing the packages in dev/web/package.json"
    npm ci --prefix "$WEB" --ignore-scripts --no-audit --no-fund >&2
    touch "$stamp"
}

need_browser() {
    need_node
    [[ -n ${CHROMIUM:-} ]] || need_command chromium chromium
}

lint_web() {
    need_node
    local tools=$WEB/node_modules/.bin sources=(apps/{live,report}/web/js dev/web/tests dev/web/*.js)
    "$tools/prettier" --log-level warn --print-width 100 --check "${sources[@]}" apps/live/web/*.html apps/*/web/*.css
    "$tools/eslint" --config "$WEB/eslint.config.js" "${sources[@]}"
    "$tools/tsc" --project "$WEB"
}
