import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Sends a record for each key with Kafka's own producer, and prints the partition that it chose.
 *  Arguments: the broker, the topic, and the keys in hexadecimal. */
public class Partitions {
    public static void main(String[] arguments) throws Exception {
        var bytes = new ByteArraySerializer();
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "linger.ms", 0);
        try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
            for (int i = 2; i < arguments.length; i++) {
                byte[] key = java.util.HexFormat.of().parseHex(arguments[i]);
                var sent = producer.send(new ProducerRecord<>(arguments[1], key, key));
                System.out.println(sent.get().partition());
            }
        }
    }
}
