# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with scripts/services.
# One Kafka node with an authorizer, which allows everything on a topic until that has an ACL.
# The printed URL is a plaintext listener for a superuser. $dir holds the files of
# scripts/certificates, and the ports of two more listeners, both on `localhost`:
#
#   tls_port   TLS, with a client certificate required
#   sasl_port  TLS, with PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, as `baton` with $dir/password

source "$root/scripts/lib/kafka.sh"

# Without its optimising compiler, the JVM does AES in software, at a tenth of the speed.
server_options=("-Xmx${BATON_KAFKA_HEAP:-1g}")

service_create() {
    local plain controller tls sasl password
    plain=PLAINTEXT://127.0.0.1:$(reserve_port port)
    controller=CONTROLLER://127.0.0.1:$(reserve_port controller_port)
    tls=$(reserve_port tls_port)
    sasl=$(reserve_port sasl_port)
    password=$(random_hex 12 | tee "$dir/password")
    "$root/scripts/certificates" "$dir"
    cat "$dir/server.key" "$dir/server.pem" >"$dir/keystore.pem"
    kafka_create "$(kafka_new_cluster_id)" \
        --add-scram "SCRAM-SHA-256=[name=baton,password=$password]" \
        --add-scram "SCRAM-SHA-512=[name=baton,password=$password]" <<END
listeners=$plain,$controller,SSL://127.0.0.1:$tls,SASL_SSL://127.0.0.1:$sasl
advertised.listeners=$plain,SSL://localhost:$tls,SASL_SSL://localhost:$sasl
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
log.cleaner.dedupe.buffer.size=8388608
ssl.keystore.type=PEM
ssl.keystore.location=$dir/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=$dir/ca.pem
ssl.principal.mapping.rules=RULE:^CN=(.*)\$/\$1/
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=\
    org.apache.kafka.common.security.plain.PlainLoginModule required user_baton="$password";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=\
    org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
    org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
END
}
