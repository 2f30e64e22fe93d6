#!/bin/bash
# Runs three brokers on loopback until Ctrl-C. Killing one leaves the others.
# Usage: cluster.sh PENSTOCK DATA_DIR [FLAG...], where the flags go to every broker.
set -u
penstock=$1
data=$2
shift 2
peers=1@127.0.0.1:9392,2@127.0.0.1:9393,3@127.0.0.1:9394

# With job control, each broker has its own process group. Ctrl-C then reaches only
# this script, and a broker gets one signal: a second would end it without a sync.
set -m
stop() {
	trap '' INT TERM HUP
	for pid in $(jobs -p); do
		kill -TERM "$pid" 2>/dev/null
	done
}
trap stop INT TERM HUP

for id in 1 2 3; do
	offset=$((id - 1))
	command=("$penstock" serve --node-id "$id" --data-dir "$data/$id" --peers "$peers"
		--cluster-listen "127.0.0.1:$((9392 + offset))" --kafka-listen "127.0.0.1:$((9092 + offset))"
		--native-listen "127.0.0.1:$((9192 + offset))" --admin-listen "127.0.0.1:$((9292 + offset))"
		--set default.replication.factor=3 --set min.insync.replicas=2 "$@")
	"${command[@]}" </dev/null &
	echo "broker $id has pid $!: ${command[*]}"
done
set +m

# A signal ends the first wait, and the second lets the brokers finish.
wait || wait
