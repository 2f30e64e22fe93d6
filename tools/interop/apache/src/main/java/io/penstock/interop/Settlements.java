package io.penstock.interop;

import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Joins orders (id to customer) with the payments (id to amount) made within a second of them, and
 * keeps a running count and sum for each customer. Arguments are settings, as key=value.
 */
public final class Settlements {
  private Settlements() {}

  /** Runs until SIGTERM. */
  public static void main(String[] args) {
    var settings = new Properties();
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    for (String arg : args) {
      String[] keyAndValue = arg.split("=", 2);
      settings.put(keyAndValue[0], keyAndValue[1]);
    }
    var streams = new KafkaStreams(topology(), settings);
    streams.setGlobalStateRestoreListener(new RestorePrinter());
    streams.setStateListener(
        (state, previous) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static Topology topology() {
    var builder = new StreamsBuilder();
    KStream<String, String> settled =
        builder
            .<String, String>stream("orders")
            .join(
                builder.<String, String>stream("payments"),
                (customer, amount) -> customer + " " + amount,
                JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(1), Duration.ofHours(1)),
                StreamJoined.as("window"));
    settled.to("settled");
    settled
        .map((id, match) -> KeyValue.pair(match.split(" ")[0], match.split(" ")[1]))
        .groupByKey()
        .aggregate(
            () -> "0 0",
            (customer, amount, total) -> add(total, amount),
            Materialized.as("totals"))
        .toStream()
        .to("totals");
    return builder.build();
  }

  private static String add(String total, String amount) {
    String[] countAndSum = total.split(" ");
    long count = Long.parseLong(countAndSum[0]) + 1;
    long sum = Long.parseLong(countAndSum[1]) + Long.parseLong(amount);
    return count + " " + sum;
  }

  private static final class RestorePrinter implements StateRestoreListener {
    @Override
    public void onRestoreStart(TopicPartition partition, String store, long from, long to) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long to, long records) {}

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long records) {
      System.out.println("restored " + records + " records of " + store);
    }
  }
}
