# shellcheck shell=bash
# What the single Kafka node and the brokers of the cluster share.

# start_kafka [FORMAT ARGS]: starts a node with the caller's `configuration`.
start_kafka() {
    local pom=$ROOT/dev/servers/kafka.pom.xml jars
    jars=$CACHE/kafka-$(fingerprint "$pom")
    local java=(java -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*"
        -Dorg.slf4j.simpleLogger.showDateTime=true
        -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS
        -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
        -Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info
        -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info)
    need_java
    cached "$jars" download_kafka "$pom" "$jars"
    { common_kafka_configuration; configuration; } >"$DATA/server.properties"
    [[ -e $DATA/topics/meta.properties ]] ||
        "${java[@]}" kafka.tools.StorageTool format --config "$DATA/server.properties" "$@" >/dev/null
    detach "${java[@]}" kafka.Kafka "$DATA/server.properties"
}

download_kafka() {
    say "installing Apache Kafka from Maven Central into $2"
    maven -f "$1" "$MAVEN_DEPENDENCY:copy-dependencies" "-DoutputDirectory=$2"
}

common_kafka_configuration() {
    cat <<PROPERTIES
process.roles=broker,controller
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAINTEXT
log.dirs=$DATA/topics
group.initial.rebalance.delay.ms=0

# A missing topic, an expired record timestamp and compaction should show at once.
auto.create.topics.enable=false
log.initial.task.delay.ms=1000
log.retention.check.interval.ms=5000
log.cleaner.backoff.ms=1000

log.segment.delete.delay.ms=1000
log.cleaner.dedupe.buffer.size=33554432

PROPERTIES
}
