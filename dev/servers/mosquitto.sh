# shellcheck shell=bash
# Eclipse Mosquitto, open to anonymous clients on loopback.

PORT=$((PORT_BASE + 83))
PATH=$PATH:/usr/sbin

start() {
    need_command mosquitto mosquitto
    # Started by root, it would otherwise change to a user who cannot write here.
    cat >"$DATA/mosquitto.conf" <<CONFIGURATION
user $(id -un)
listener $PORT 127.0.0.1
allow_anonymous true
max_queued_messages 100000
set_tcp_nodelay true
CONFIGURATION
    detach mosquitto -c "$DATA/mosquitto.conf"
}

is_ready() { log_says " running"; }

exports() { echo "export MQTT_URL=mqtt://127.0.0.1:$PORT"; }
