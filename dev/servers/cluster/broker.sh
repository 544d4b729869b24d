# shellcheck shell=bash
# One of three Apache Kafka nodes that replicate every topic. Any one of them may be lost.

NODE=${DATA##*-}

listener() { echo "127.0.0.1:$((PORT_BASE + 70 + $1))"; }

controller() { echo "127.0.0.1:$((PORT_BASE + 75 + $1))"; }

# A second listener names a port where the chaos run puts a relay, so that it can cut a client off.
relayed() { echo "127.0.0.1:$((PORT_BASE + 60 + $1))"; }

relay() { echo "127.0.0.1:$((PORT_BASE + 65 + $1))"; }

start() { start_kafka --cluster-id kstreams-local-cluster; }

is_ready() { log_says "Kafka Server started"; }

exports() {
    echo "export BOOTSTRAP_SERVERS=$(listener 1),$(listener 2),$(listener 3)"
    echo "export LOCAL_RELAY_$NODE=$(relay "$NODE") LOCAL_RELAYED_$NODE=$(relayed "$NODE")"
}

configuration() {
    local common
    common="PLAINTEXT://$(listener "$NODE"),CONTROLLER://$(controller "$NODE")"
    cat <<PROPERTIES
node.id=$NODE
controller.quorum.voters=1@$(controller 1),2@$(controller 2),3@$(controller 3)
listeners=$common,RELAYED://$(relayed "$NODE")
advertised.listeners=$common,RELAYED://$(relay "$NODE")

default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
# So that a broker that has come back leads again before the next one is lost.
leader.imbalance.check.interval.seconds=5
PROPERTIES
}
