import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A teller of the bank in test/internal/bank. Its arguments are the properties of its clients, as NAME=VALUE. */
public final class Teller implements ConsumerRebalanceListener {
    private static final BufferedReader ANSWERS = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private final Producer<String, String> producer;
    private final Consumer<String, String> consumer;

    private Teller(Map<String, Object> properties) {
        producer = new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
        consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer());
    }

    public static void main(String[] args) throws IOException {
        Map<String, Object> properties = new HashMap<>();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            properties.put(pair[0], pair[1]);
        }
        while (true) {
            Teller teller = new Teller(properties);
            try {
                teller.work();
            } catch (KafkaException | IllegalStateException e) {
                say(("failed " + e + ", from " + e.getCause()).replace('\n', ' '));
            } finally {
                teller.producer.close(Duration.ZERO);
                teller.consumer.close(CloseOptions.timeout(Duration.ZERO));
            }
        }
    }

    private static String say(String step) throws IOException {
        System.out.println(step);
        return Objects.requireNonNull(ANSWERS.readLine(), "the bank has gone");
    }

    private void work() throws IOException {
        producer.initTransactions();
        say("ready");
        // With a listener, the assignment changes only within poll, and so never under a transaction.
        consumer.subscribe(List.of("orders"), this);
        while (true) {
            ConsumerRecords<String, String> orders = consumer.poll(Duration.ofSeconds(1));
            if (orders.isEmpty()) {
                continue;
            }
            if (transfer(orders)) {
                say("committed");
                continue;
            }
            producer.abortTransaction();
            for (TopicPartition partition : orders.partitions()) {
                consumer.seek(partition, orders.records(partition).get(0).offset());
            }
            say("aborted");
        }
    }

    /** Returns false if the transaction is to be aborted. */
    private boolean transfer(ConsumerRecords<String, String> orders) throws IOException {
        String transaction = say("begun");
        producer.beginTransaction();
        for (boolean debit : List.of(true, false)) {
            for (ConsumerRecord<String, String> order : orders) {
                String[] fields = order.value().split(" ");
                String entry = transaction + " " + fields[0] + (debit ? " -" : " ") + fields[3];
                producer.send(new ProducerRecord<>("ledger", Integer.valueOf(fields[debit ? 1 : 2]), null, entry));
            }
            producer.flush();
            if (say(debit ? "debited" : "credited").equals("abort")) {
                return false;
            }
        }
        try {
            producer.sendOffsetsToTransaction(orders.nextOffsets(), consumer.groupMetadata());
        } catch (CommitFailedException e) {
            System.err.println(e);
            return false;
        }
        say("offered");
        producer.commitTransaction();
        return true;
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        System.err.println("assigned " + partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        System.err.println("revoked " + partitions);
    }
}
