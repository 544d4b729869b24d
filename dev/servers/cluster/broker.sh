# shellcheck shell=bash
# One of three Apache Kafka nodes that replicate every topic. Any one of them may be lost.

NODE=${DATA##*-}

listener() { echo "127.0.0.1:$((PORT_BASE + 70 + $1))"; }

controller() { echo "127.0.0.1:$((PORT_BASE + 75 + $1))"; }

start() { start_kafka --cluster-id kstreams-local-cluster; }

is_ready() { log_says "Kafka Server started"; }

exports() { echo "export BOOTSTRAP_SERVERS=$(listener 1),$(listener 2),$(listener 3)"; }

configuration() {
    cat <<PROPERTIES
node.id=$NODE
controller.quorum.voters=1@$(controller 1),2@$(controller 2),3@$(controller 3)
listeners=PLAINTEXT://$(listener "$NODE"),CONTROLLER://$(controller "$NODE")

default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
# So that a broker that has come back leads again before the next one is lost.
leader.imbalance.check.interval.seconds=5
# Not for a single node, where it would leave transactions hanging: see docs/library/running.md.
transaction.abort.timed.out.transaction.cleanup.interval.ms=2000
PROPERTIES
}
