#!/usr/bin/env bash
# Unpacks the packages in a folder elsewhere, and runs them with an empty environment.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/tar"
tar -xzf "$1"/rtd-*.tar.gz -C "$work/tar" --strip-components=1
dpkg-deb --extract "$1"/rtd_*.deb "$work/deb"
cd "$work"
diff -r tar deb/usr

for binary in tar/bin/*; do
    name=${binary##*/}
    env -i "$binary" --help >/dev/null
    if ldd "$binary" | grep '=>' | grep -vE "=> (/usr)?/lib|=> $work/tar/"; then
        echo "$name needs a library from outside the package and the system" >&2
        exit 1
    fi
    grep -q "complete .* $name\$" "tar/share/bash-completion/completions/$name"
    grep -q "^ExecStart=/usr/bin/$name" "tar/lib/systemd/system/$name.service"
done

mkdir captures
for step in 0 1; do
    cat >"captures/$step.json" <<SNAPSHOT
{"header": {"gtfsRealtimeVersion": "2.0", "timestamp": 17000000${step}0},
 "entity": [{"id": "1", "vehicle": {"vehicle": {"id": "bus"}, "timestamp": 17000000${step}0,
   "position": {"latitude": 39.70$step, "longitude": -105}}}]}
SNAPSHOT
done
env -i tar/bin/rtd enrich captures | grep '"meters":111\.'

env -i STATE_DIR=state SIMULATE_SNAPSHOTS=3 METRICS_LISTEN=127.0.0.1:0 LIVE_LISTEN=127.0.0.1:0 \
    tar/bin/rtd run --simulate 2>&1 | grep measured
grep -x rocksdb state/rtd-stream/engine
