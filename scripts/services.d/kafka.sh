# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# Apache Kafka: one node in KRaft mode. $dir/jars links to the directory of its jars.
# BATON_KAFKA_HEAP (default 1g) applies at each start.

service_ready_line='Kafka Server started'

artifacts=(
    org.apache.kafka:kafka_2.13:4.3.2
    org.slf4j:slf4j-api:2.0.17
    org.slf4j:slf4j-simple:2.0.17
)
java=(
    java -cp "$dir/jars/*" -XX:-UsePerfData -Djava.net.preferIPv4Stack=true
    # Compression libraries unpack native code, which a kill -9 would leave behind.
    -Djava.io.tmpdir="$dir"
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
    -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info
    -Dorg.slf4j.simpleLogger.showDateTime=true
    -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS
)

service_create() {
    local jars port controller_port
    jars=$("$root/scripts/jars" kafka "${artifacts[@]}")
    ln -s "$jars" "$dir/jars"
    port=$(reserve_port port)
    controller_port=$(reserve_port controller_port)
    cat >"$dir/server.properties" <<END
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=PLAINTEXT://127.0.0.1:$port
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller_port
log.dirs=$dir/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
share.coordinator.state.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
# After a kill -9 the broker cannot register again until its old session has expired.
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
END
    # A cluster id is 16 bytes in base64: 22 characters, the last with only two bits in use.
    "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
        --config "$dir/server.properties" --cluster-id "$(random_hex 10)AA" >&2
    echo "kafka://127.0.0.1:$port"
}

service_exec() {
    exec setsid "${java[@]}" "-Xmx${BATON_KAFKA_HEAP:-1g}" kafka.Kafka "$dir/server.properties"
}

service_ctl() {
    "${java[@]}" "$@"
}
