# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# What all Kafka services share. Each is a KRaft node that is both broker and controller.
# $dir/jars links to the directory of Kafka's jars. BATON_KAFKA_HEAP applies at each start.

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
# For nodes that share the machine with others and are never timed.
server_options=("-Xmx${BATON_KAFKA_HEAP:-384m}" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

# A cluster id is 16 bytes in base64: 22 characters, the last with only two bits in use.
kafka_new_cluster_id() {
    echo "$(random_hex 10)AA"
}

# Prints the properties of a lone node on the ports in $dir. Later lines can override them.
kafka_properties() {
    local port controller_port
    port=$(<"$dir/port")
    controller_port=$(<"$dir/controller_port")
    cat <<END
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
}

# Makes a node of cluster $1 with the extra properties on stdin, and prints its URL.
# Further arguments go to the storage tool.
kafka_create() {
    local jars
    jars=$("$root/scripts/jars" kafka "${artifacts[@]}" </dev/null)
    ln -s "$jars" "$dir/jars"
    cat <(kafka_properties) - >"$dir/server.properties"
    "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
        --config "$dir/server.properties" --cluster-id "$@" >&2
    echo "kafka://127.0.0.1:$(<"$dir/port")"
}

service_exec() {
    exec setsid "${java[@]}" "${server_options[@]}" kafka.Kafka "$dir/server.properties"
}

service_ctl() {
    "${java[@]}" "$@"
}
