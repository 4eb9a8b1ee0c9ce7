#!/usr/bin/env bash
# Runs a single-node Apache Kafka on loopback, in the foreground. It needs Java 17 or newer, and
# Maven the first time. Usage: local-broker.sh [PORT [DATA_FOLDER [MORE_PROPERTIES_FILE]]]
# The controller takes KAFKA_CONTROLLER_PORT, by default PORT + 1. --fetch only downloads.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/phasorwatch
jars=$cache/kafka-$(cksum <"$here/pom.xml" | cut -d' ' -f1)

need() {
  command -v "$1" >/dev/null || { echo "$1 is missing: install $2" >&2; exit 2; }
}
need java "Java 17 or newer (Debian: default-jre-headless)"
if [ ! -d "$jars" ]; then
  need mvn "Maven (Debian: maven)"
  echo "Fetching Apache Kafka into $jars" >&2
  mvn -q -B -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars.partial" >&2
  mv "$jars.partial" "$jars"
fi
[ "${1:-}" != --fetch ] || exit 0

port=${1:-9092}
data=${2:-$cache/broker-$port}
controller=${KAFKA_CONTROLLER_PORT:-$((port + 1))}
mkdir -p "$data"
cat - "${3:-/dev/null}" >"$data/server.properties" <<EOF
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=$data/log
log.retention.hours=24
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
EOF

java=(java -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*")
if [ ! -f "$data/log/meta.properties" ]; then
  "${java[@]}" kafka.tools.StorageTool format -t phasorwatch-local-broker -c "$data/server.properties" >&2
fi
echo "Kafka is starting at 127.0.0.1:$port with its data in $data" >&2
exec "${java[@]}" kafka.Kafka "$data/server.properties"
