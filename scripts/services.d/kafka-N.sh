# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# One node of a Kafka cluster of three; kafka-2 has the node id 2. A node becomes usable only while
# another runs, so start them together. Topics have three replicas, of which two must be in sync.

source "$root/scripts/lib/kafka.sh"

node=${name#kafka-}
cluster=$state/kafka-cluster

# Each node must know the others' ports before they exist, so the first chooses for all.
plan_cluster() (
    flock 9
    [[ ! -f $cluster/id ]] || return 0
    mkdir -p "$cluster"
    for port in {1,2,3}_{,controller_}port; do
        dir=$cluster reserve_port "$port" >/dev/null
    done
    kafka_new_cluster_id >"$cluster/id"
) 9>"$cluster.lock"

service_create() {
    local voter voters=
    plan_cluster
    cp "$cluster/${node}_port" "$dir/port"
    cp "$cluster/${node}_controller_port" "$dir/controller_port"
    for voter in 1 2 3; do
        voters+=,$voter@127.0.0.1:$(<"$cluster/${voter}_controller_port")
    done
    kafka_create "$(<"$cluster/id")" <<END
node.id=$node
controller.quorum.voters=${voters#,}
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
log.cleaner.dedupe.buffer.size=8388608
broker.session.timeout.ms=3000
replica.lag.time.max.ms=5000
replica.fetch.backoff.ms=200
controller.quorum.fetch.timeout.ms=1500
END
}

service_after_stop() {
    compgen -G "$state/kafka-[123]" >/dev/null || rm -rf "$cluster"
}
