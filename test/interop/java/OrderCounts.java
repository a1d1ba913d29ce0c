import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * A Kafka Streams application that joins orders with their customers' regions and counts them by region and minute.
 *
 * <p>Its arguments are a file of properties and the path of a brake. Once that path exists the application hangs
 * just after it has sent a count, so that it can be killed in the middle of a transaction.
 */
public final class OrderCounts {
    private OrderCounts() {
    }

    public static void main(String[] args) throws Exception {
        Properties properties = new Properties();
        try (Reader file = Files.newBufferedReader(Path.of(args[0]))) {
            properties.load(file);
        }
        properties.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        properties.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);

        KafkaStreams streams = new KafkaStreams(topology(Path.of(args[1])), properties);
        streams.setGlobalStateRestoreListener(new RestoreReport());
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Topology topology(Path brake) {
        StreamsBuilder builder = new StreamsBuilder();
        KTable<String, String> regions = builder.table("customers", Materialized.as("regions"));
        KStream<String, String> located = builder.<String, String>stream("orders")
            .map((order, customer) -> KeyValue.pair(customer, order))
            .repartition(Repartitioned.as("by-customer"))
            .join(regions, KeyValue::pair)
            .map((customer, orderAndRegion) -> orderAndRegion);
        located.to("located");

        KStream<String, String> counts = located
            .groupBy((order, region) -> region, Grouped.as("by-region"))
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
            .count(Materialized.as("counts"))
            .toStream((region, count) -> region.key() + "@" + region.window().start())
            .mapValues(count -> Long.toString(count));
        counts.to("counts");
        counts.foreach((window, count) -> hangIfExists(brake, window + "=" + count));
        return builder.build();
    }

    private static void hangIfExists(Path brake, String update) {
        if (Files.exists(brake)) {
            System.out.println("hanging after " + update);
            while (true) {
                LockSupport.park();
            }
        }
    }

    private static final class RestoreReport implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition changelog, String store, long from, long to) {
        }

        @Override
        public void onBatchRestored(TopicPartition changelog, String store, long offset, long records) {
        }

        @Override
        public void onRestoreEnd(TopicPartition changelog, String store, long records) {
            System.out.println("restored " + records + " records of " + store + "-" + changelog.partition());
        }
    }
}
