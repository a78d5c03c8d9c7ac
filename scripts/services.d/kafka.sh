# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# Apache Kafka: one node, by default with a heap of 1 GB.

source "$root/scripts/lib/kafka.sh"

server_options=("-Xmx${BATON_KAFKA_HEAP:-1g}")

service_create() {
    reserve_port port >/dev/null
    reserve_port controller_port >/dev/null
    kafka_create "$(kafka_new_cluster_id)" </dev/null
}
