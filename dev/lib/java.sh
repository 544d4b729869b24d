# shellcheck shell=bash
# Java and Maven, for the local servers and the benchmark's peers.

PEER_BUILD=$CACHE/peer
FLINK_BUILD=$CACHE/flink
MAVEN_DEPENDENCY=org.apache.maven.plugins:maven-dependency-plugin:3.6.1

# Kafka 4 needs Java 17 or later.
has_recent_jdk() {
    has javac && [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

need_java() {
    if ! has_recent_jdk; then
        update_package_lists "a JDK, version 17 or later"
        # No one version is in every current Debian and Ubuntu release.
        local jdk=openjdk-21-jdk-headless
        [[ -n $(apt-cache search --names-only "^$jdk$") ]] || jdk=openjdk-17-jdk-headless
        install_packages "$jdk"
        has_recent_jdk || fail "the javac on PATH is older than 17; put $jdk first"
    fi
    need_command mvn maven
}

maven() {
    MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1 -Djansi.noreset=true" \
        mvn --batch-mode --quiet "$@" >&2
}

maven_peer() {
    need_java
    maven -f "$ROOT/dev/bench/peer/pom.xml" "-Dpeer.build=$PEER_BUILD" "$@"
}

build_peer() {
    say "building the Kafka Streams peer"
    # Jars of an earlier version would stay on the class path.
    rm -rf "$PEER_BUILD/dependency"
    maven_peer compile "$MAVEN_DEPENDENCY:copy-dependencies"
}

# A project of its own, so that only the benchmark fetches Flink.
build_flink() {
    say "building the Flink peer"
    need_java
    rm -rf "$FLINK_BUILD/dependency"
    maven -f "$ROOT/dev/bench/flink/pom.xml" "-Dpeer.build=$FLINK_BUILD" \
        compile "$MAVEN_DEPENDENCY:copy-dependencies"
}

# Checkstyle reads the Flink peer too, which needs none of its jars.
lint_java() { maven_peer compile checkstyle:check; }
