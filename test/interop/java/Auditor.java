import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The auditor of the bank in test/internal/bank. Its argument is the list of brokers. */
public final class Auditor {
    private Auditor() { }

    public static void main(String[] args) {
        Map<String, Object> properties = Map.of(
            "bootstrap.servers", args[0], "isolation.level", "read_committed", "auto.offset.reset", "earliest");
        try (Consumer<String, String> consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(consumer.partitionsFor("ledger").stream().map(p -> new TopicPartition(p.topic(), p.partition())).toList());
            while (true) {
                for (ConsumerRecord<String, String> entry : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(entry.partition() + " " + entry.offset() + " " + entry.value());
                }
            }
        }
    }
}
