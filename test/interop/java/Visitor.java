import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.errors.AuthorizationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Logs in with each of several files of client properties at once, writes to the topic that group.id names, and reads it back.
 * It prints a line for each: the group, and "ok" or what went wrong. The first argument is the URL that may be asked for tokens.
 */
public final class Visitor {
    /** Not Kafka's: a visit goes on until its producer and its consumer have each logged in again this often. */
    private static final String RENEWALS = "visit.renewals";

    private Visitor() { }

    public static void main(String[] args) throws IOException {
        System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", args[0]);
        for (String file : List.of(args).subList(1, args.length)) {
            Properties properties = new Properties();
            try (Reader text = Files.newBufferedReader(Path.of(file))) {
                properties.load(text);
            }
            new Thread(() -> System.out.println(properties.getProperty("group.id") + " " + outcome(properties))).start();
        }
    }

    private static String outcome(Properties properties) {
        try {
            visit(properties);
            return "ok";
        } catch (ExecutionException | InterruptedException | RuntimeException e) {
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                if (cause instanceof AuthenticationException || cause instanceof AuthorizationException) {
                    return cause.toString();
                }
            }
            e.printStackTrace();
            return e.toString();
        }
    }

    private static void visit(Properties properties) throws ExecutionException, InterruptedException {
        String topic = properties.getProperty("group.id");
        int renewals = Integer.parseInt(properties.getProperty(RENEWALS, "0"));
        try (Producer<String, String> producer = new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
             Consumer<String, String> consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            int round = 0;
            do {
                String sent = "round " + round++;
                producer.send(new ProducerRecord<>(topic, sent)).get();
                List<String> read = new ArrayList<>();
                while (read.isEmpty()) {
                    for (ConsumerRecord<String, String> entry : consumer.poll(Duration.ofSeconds(1))) {
                        read.add(entry.value());
                    }
                }
                if (!read.equals(List.of(sent))) {
                    throw new IllegalStateException("wrote " + sent + " and read " + read);
                }
                consumer.commitSync();
                consumer.poll(Duration.ofMillis(100)); // Sets the pace.
            } while (Math.min(renewals(producer.metrics()), renewals(consumer.metrics())) < renewals);
        }
    }

    private static double renewals(Map<MetricName, ? extends Metric> metrics) {
        if (total(metrics, "failed-reauthentication-total") > 0) {
            throw new IllegalStateException("a session was not renewed");
        }
        return total(metrics, "successful-reauthentication-total");
    }

    private static double total(Map<MetricName, ? extends Metric> metrics, String name) {
        return metrics.values().stream().filter(m -> m.metricName().name().equals(name)).mapToDouble(m -> (Double) m.metricValue()).sum();
    }
}
