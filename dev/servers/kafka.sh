# shellcheck shell=bash
# One Apache Kafka node in KRaft mode, with a plain listener and a SASL_SSL one.

PLAIN=127.0.0.1:$((PORT_BASE + 92))
SECURE=127.0.0.1:$((PORT_BASE + 93))
CONTROLLER=127.0.0.1:$((PORT_BASE + 94))
# Guards nothing: the plain listener beside it is open.
SASL_USER=rtd
SASL_PASSWORD=local-only-password

start() {
    local account="[name=$SASL_USER,password=$SASL_PASSWORD]"
    cached "$DATA/tls" create_certificates
    start_kafka --cluster-id "$(openssl rand -hex 11)" \
        --add-scram "SCRAM-SHA-256=$account" --add-scram "SCRAM-SHA-512=$account"
}

is_ready() { log_says "Kafka Server started"; }

exports() {
    echo "export BOOTSTRAP_SERVERS=$PLAIN"
    echo "export LOCAL_SASL_SERVERS=$SECURE"
    echo "export LOCAL_SASL_USER=$SASL_USER"
    echo "export LOCAL_SASL_PASSWORD=$SASL_PASSWORD"
    echo "export LOCAL_KAFKA_LOG=$(printf %q "$DATA/log")"
    echo "export LOCAL_CA_FILE=$(printf %q "$DATA/tls/ca.pem")"
}

create_certificates() {
    need_command openssl openssl
    mkdir -m 700 "$DATA/tls"
    cd "$DATA/tls" || exit
    local new=(openssl req -x509 -days 3650 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256)
    {
        "${new[@]}" -subj "/CN=kstreams local CA" -keyout ca.key -out ca.pem &&
            "${new[@]}" -subj /CN=127.0.0.1 -CA ca.pem -CAkey ca.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
                -keyout broker.key -out broker.crt
    } 2>openssl.log || fail "cannot create certificates: $(<openssl.log)"
    cat broker.key broker.crt >broker.pem
    rm ca.key broker.key broker.crt
}

configuration() {
    local security=org.apache.kafka.common.security
    cat <<PROPERTIES
node.id=1
controller.quorum.voters=1@$CONTROLLER
listeners=PLAINTEXT://$PLAIN,SASL_SSL://$SECURE,CONTROLLER://$CONTROLLER

ssl.keystore.type=PEM
ssl.keystore.location=$DATA/tls/broker.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_$SASL_USER="$SASL_PASSWORD";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
# It takes unsigned tokens, and closes a connection whose token has expired.
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=$security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000

# Only the users that a token names are held to ACLs.
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:$SASL_USER

offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
PROPERTIES
}
