# shellcheck shell=bash
# Tools that check the deployment files: a Kafka Connect worker, Docker Compose and promtool.

COMPOSE_VERSION=5.5.1
CONNECT_BUILD=$CACHE/connect-$(fingerprint <(find "$ROOT/dev/connect" -type f -exec cat {} +))

maven_connect() {
    need_java
    maven -f "$ROOT/dev/connect/pom.xml" "-Dconnect.build=$CONNECT_BUILD" "$@"
}

# Prints the class path of a worker, and installs what connect/register.sh needs.
connect_classpath() {
    need_command curl curl
    need_command jq jq
    cached "$CONNECT_BUILD" maven_connect compile "$MAVEN_DEPENDENCY:copy-dependencies"
    echo "$CONNECT_BUILD/classes:$CONNECT_BUILD/dependency/*"
}

lint_connect() {
    shellcheck "$ROOT/connect/register.sh"
    connect_classpath >/dev/null
    maven_connect checkstyle:check
}

compose() {
    if docker compose version &>/dev/null; then
        docker compose "$@"
    else
        local prefix=$CACHE/compose-$COMPOSE_VERSION
        has micromamba || fail "install Docker Compose, or micromamba to fetch it from conda-forge"
        cached "$prefix" micromamba create --yes --quiet -p "$prefix" -c conda-forge \
            "docker-compose=$COMPOSE_VERSION"
        "$prefix/bin/docker-compose" "$@"
    fi
}

# Needs no Docker engine.
lint_compose() {
    need_command jq jq
    local config faults
    config=$(compose -f "$ROOT/docker-compose.yml" --env-file "$ROOT/sample.env" --profile '*' \
        config --format json)
    faults=$(jq -r '.services | to_entries[] | .key as $name | .value
        | (select(any(.ports[]?; .host_ip != "127.0.0.1")) | "\($name) has a port beyond loopback"),
          (select(.image and (.image | test(":[0-9]+[.][0-9]+[.][0-9]+") | not))
            | "\($name) has no pinned version"),
          (select(.restart == "unless-stopped" and (.healthcheck | not))
            | "\($name) has no health check")' <<<"$config")
    [[ -z $faults ]] || fail "docker-compose.yml: $faults"
}

# Unpacked and not installed, since the package that has it in Debian 12 also starts a server.
fetch_promtool() {
    local package=prometheus
    update_package_lists promtool
    ! apt-cache show promtool 2>/dev/null | grep -q '^Package' || package=promtool
    mkdir -p "$1"
    (cd "$1" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
}

lint_alerts() {
    local promtool=promtool
    if ! has promtool; then
        cached "$CACHE/promtool" fetch_promtool "$CACHE/promtool"
        promtool=$CACHE/promtool/usr/bin/promtool
    fi
    "$promtool" check rules "$ROOT/docs/alerts.yml"
    "$promtool" test rules "$ROOT/dev/package/alerts.test.yml"
}
