# shellcheck shell=bash
# One OpenSearch node with no security plugin. Version 3 needs Java 21, which conda-forge's package
# brings. Without micromamba it is version 2, from Maven Central.

VERSION=3.5.0
has micromamba || VERSION=2.19.3
PORT=$((PORT_BASE + 20))
PREFIX=$CACHE/opensearch-$VERSION
NODE=$DATA/node
RUN_AS=()
if ((EUID == 0)); then
    # OpenSearch does not run as root, and no other user can reach into root's home.
    PREFIX=/var/cache/kstreams/opensearch-$VERSION
    NODE=/var/cache/kstreams/opensearch-node-$SERVER_SET
    RUN_AS=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
HOME_FOLDER=$PREFIX/libexec/opensearch

start() {
    mkdir -p "$(dirname "$PREFIX")"
    local java_home=$PREFIX/lib/jvm
    if has micromamba; then
        cached "$PREFIX" download_from_conda
    else
        need_java
        java_home=$(dirname "$(dirname "$(realpath "$(command -v java)")")")
        cached "$PREFIX" download_from_maven
    fi
    cached "$DATA/created-$VERSION" create_node
    configuration >"$NODE/config/opensearch.yml"
    java_options >"$NODE/config/jvm.options"
    detach "${RUN_AS[@]}" env --chdir="$NODE" "OPENSEARCH_JAVA_HOME=$java_home" \
        "OPENSEARCH_PATH_CONF=$NODE/config" "OPENSEARCH_TMPDIR=$NODE/tmp" \
        "$HOME_FOLDER/bin/opensearch"
}

is_ready() { log_says "indices into cluster_state"; }

exports() { echo "export ELASTICSEARCH_URL=http://127.0.0.1:$PORT"; }

download_from_conda() {
    say "installing OpenSearch $VERSION from conda-forge into $PREFIX"
    micromamba create --yes --quiet -p "$PREFIX" -c conda-forge "opensearch=$VERSION"
    mkdir -p "$HOME_FOLDER/plugins" "$HOME_FOLDER/extensions"
    chmod -R a+rX "$PREFIX"
}

download_from_maven() {
    need_command unzip unzip
    say "installing OpenSearch $VERSION from Maven Central into $PREFIX"
    mkdir -p "$PREFIX/libexec"
    cd "$PREFIX/libexec" || exit
    maven "$MAVEN_DEPENDENCY:copy" -DoutputDirectory=. \
        "-Dartifact=org.opensearch.distribution.integ-test-zip:opensearch:$VERSION:zip"
    unzip -q ./*.zip
    rm ./*.zip
    mv "opensearch-$VERSION" opensearch
    local module=$HOME_FOLDER/modules/reindex
    maven -f "$ROOT/dev/servers/opensearch.pom.xml" "-Dopensearch.version=$VERSION" \
        "$MAVEN_DEPENDENCY:copy-dependencies" "-DoutputDirectory=$module"
    # The server refuses a second copy of its own jars.
    local jar
    for jar in "$HOME_FOLDER"/lib/*.jar; do rm -f "$module/${jar##*/}"; done
    printf '%s\n' name=reindex description=reindex "version=$VERSION" java.version=11 \
        "opensearch.version=$VERSION" classname=org.opensearch.index.reindex.ReindexPlugin \
        >"$module/plugin-descriptor.properties"
    chmod -R a+rX "$PREFIX"
}

create_node() {
    rm -rf "$NODE" "$DATA"/created*/
    mkdir -p "$DATA/created-$VERSION" "$NODE/tmp"
    cp -r "$HOME_FOLDER/config" "$NODE/config"
    ((EUID != 0)) || chown -R nobody:nogroup "$NODE"
}

configuration() {
    cat <<YAML
discovery.type: single-node
network.host: 127.0.0.1
http.port: $PORT
transport.port: $((PORT + 1))
path.data: $NODE/data
path.logs: $NODE/logs
cluster.routing.allocation.disk.threshold_enabled: false
# With the parallel collector, uncollected garbage would trip the breaker.
indices.breaker.total.use_real_memory: false
YAML
}

java_options() {
    grep -vE 'Xm[sx]|Xlog|G1|HeapDump|ErrorFile|AlwaysPreTouch' "$HOME_FOLDER/config/jvm.options"
    printf '%s\n' -Xms768m -Xmx768m -XX:+UseParallelGC
    # A test's private node should start soon; the one that benchmarks use should run fast.
    ((SERVER_SET < 50)) || echo -XX:TieredStopAtLevel=1
}
