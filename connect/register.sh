#!/usr/bin/env bash
# Creates or updates the connector in rtd-elastic.json, and waits until its tasks run.
#
# Usage: register.sh [NAME=VALUE...]    Each argument replaces or adds a connector setting.
#
#   CONNECT_URL       the worker's REST address (http://localhost:8083)
#   CONNECTOR_NAME    rtd-elastic
#   CONNECT_TIMEOUT   seconds to wait in all (120)
#
# Needs curl and jq.
set -euo pipefail

base=${CONNECT_URL:-http://localhost:8083}
name=${CONNECTOR_NAME:-rtd-elastic}
timeout=${CONNECT_TIMEOUT:-120}
# A task reports RUNNING before it has handled a record, so one look is not enough.
STEADY_LOOKS=3

fail() {
    echo "register.sh: $*" >&2
    exit 1
}

# request METHOD PATH [CURL_OPTION...]: sets `status` and `reply`. Status 000 is no answer.
request() {
    reply=$(curl --silent --show-error --max-time 30 --write-out '\n%{http_code}' --stderr - \
        -X "$1" "$url$2" "${@:3}") || true
    status=${reply##*$'\n'}
    reply=${reply%$'\n'*}
    # The path of CONNECT_URL may hold a key, and error pages quote it.
    if [[ ${base%/} =~ ://[^/]+(/.+) ]]; then
        reply=${reply//"${BASH_REMATCH[1]}"/...}
    fi
}

wait_or_give_up() {
    ((SECONDS < timeout)) || fail "gave up after $timeout s; the last answer was $status $reply"
    sleep 1
}

put_config() {
    while true; do
        request PUT /config -H 'Content-Type: application/json' --data-binary @- <<<"$config"
        case $status in
            200 | 201) return ;;
            # The worker is starting, or in a rebalance.
            000 | 404 | 409 | 5??) wait_or_give_up ;;
            *) fail "the worker refused the connector with $status $reply" ;;
        esac
    done
}

await_tasks() {
    local looks=0 failure
    while ((looks < STEADY_LOOKS)); do
        wait_or_give_up
        request GET /status
        [[ $status == 200 ]] || continue
        failure=$(jq -r '.connector, .tasks[] | select(.state == "FAILED") | .trace' <<<"$reply")
        [[ -z $failure ]] || fail "$name has failed: $(grep -v '^[[:space:]]' <<<"$failure")"
        if jq -e '.tasks != [] and all(.connector, .tasks[]; .state == "RUNNING")' \
            <<<"$reply" >/dev/null; then
            looks=$((looks + 1))
        else
            looks=0
        fi
    done
}

for tool in curl jq; do
    command -v "$tool" >/dev/null || fail "$tool is missing"
done
[[ $timeout =~ ^[1-9][0-9]*$ ]] || fail "CONNECT_TIMEOUT must be a number of seconds"
for setting; do
    [[ $setting == [!-=]*=* ]] || fail "usage: register.sh [NAME=VALUE...]"
done

url=${base%/}/connectors/$(jq -rn --arg name "$name" '$name | @uri')
config=$(jq 'reduce ($ARGS.positional[] | split("=")) as $s (.; .[$s[0]] = ($s[1:] | join("=")))' \
    --args "$@" <"$(dirname "${BASH_SOURCE[0]}")/rtd-elastic.json")
put_config
# An unchanged config leaves a task failed that an outage has stopped.
request POST '/restart?includeTasks=true&onlyFailed=true'
await_tasks
echo "$name is running"
