# shellcheck shell=bash
# Apicurio Registry, used through its Confluent-compatible API.

VERSION=2.3.1.Final
HOME_FOLDER=$CACHE/apicurio-$VERSION
PORT=$((PORT_BASE + 81))
URL=http://127.0.0.1:$PORT/apis/ccompat/v6

start() {
    need_java
    need_command curl curl
    cached "$HOME_FOLDER" download
    # The schemas go to a file, because Kafka's records outlive a restart and name them by id.
    # BACKWARD is Confluent's default; Apicurio's is to check nothing.
    detach java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
        -Dquarkus.http.host=127.0.0.1 "-Dquarkus.http.port=$PORT" \
        "-Dquarkus.datasource.jdbc.url=jdbc:h2:file:$DATA/schemas;WRITE_DELAY=0" \
        -Dregistry.rules.global.compatibility=BACKWARD \
        -jar "$HOME_FOLDER/apicurio-registry-app-$VERSION-runner.jar"
}

# The first registration takes seconds, and locks out every other one meanwhile.
is_ready() {
    log_says "Listening on" &&
        curl --silent --fail --noproxy '*' --output /dev/null "$URL/subjects/readiness/versions" \
            --header 'Content-Type: application/json' --data '{"schema": "\"long\""}'
}

exports() { echo "export SCHEMA_REGISTRY_URL=$URL"; }

download() {
    say "installing Apicurio Registry from Maven Central into $HOME_FOLDER"
    mkdir "$HOME_FOLDER"
    cd "$HOME_FOLDER" || exit
    maven "$MAVEN_DEPENDENCY:copy" -DoutputDirectory=. \
        "-Dartifact=io.apicurio:apicurio-registry-app:$VERSION:tar.gz:all"
    tar -xzf ./*.tar.gz
    rm ./*.tar.gz
}
