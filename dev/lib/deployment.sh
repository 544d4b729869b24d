# shellcheck shell=bash
# Tools that check the deployment files: a Kafka Connect worker, and Docker Compose.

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
