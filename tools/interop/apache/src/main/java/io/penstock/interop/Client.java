package io.penstock.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;

/**
 * The Java producer and consumer for ToolShell, whose standard streams are taken. The arguments are
 * a command, a file of properties, an address and a topic, and then those of the command.
 */
public final class Client {
  private Client() {}

  /** Runs one command. */
  public static void main(String[] args)
      throws IOException, InterruptedException, ExecutionException {
    Properties properties = Utils.loadProps(args[1]);
    properties.put("bootstrap.servers", args[2]);
    String topic = args[3];
    switch (args[0]) {
      case "produce" -> produce(properties, topic, Path.of(args[4]));
      case "consume" -> {
        properties.put("group.id", args[4]);
        consume(properties, topic, Integer.parseInt(args[5]), Path.of(args[6]));
      }
      case "outlast" -> outlast(properties, topic);
      default -> throw new IllegalArgumentException("unknown command " + args[0]);
    }
  }

  private static Producer<String, String> producer(Properties properties) {
    return new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
  }

  private static void produce(Properties properties, String topic, Path input)
      throws IOException, InterruptedException, ExecutionException {
    try (var producer = producer(properties)) {
      var results = new ArrayList<Future<?>>();
      for (String line : Files.readAllLines(input)) {
        String[] fields = line.split("\t");
        var record = new ProducerRecord<>(topic, fields[1], fields[2]);
        for (String header : fields[0].split(",")) {
          String[] pair = header.split(":");
          record.headers().add(pair[0], pair[1].getBytes(UTF_8));
        }
        results.add(producer.send(record));
      }
      for (Future<?> result : results) {
        result.get();
      }
    }
  }

  private static void consume(Properties properties, String topic, int count, Path output)
      throws IOException {
    properties.put("auto.offset.reset", "earliest");
    properties.put("fetch.max.wait.ms", "10"); // closing waits for the last fetch
    var lines = new ArrayList<String>();
    try (var consumer =
        new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(topic));
      while (lines.size() < count) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var headers = new StringJoiner(",");
          record.headers().forEach(h -> headers.add(h.key() + ":" + new String(h.value(), UTF_8)));
          String place = "Partition:" + record.partition() + "\tOffset:" + record.offset();
          lines.add(String.join("\t", place, headers.toString(), record.key(), record.value()));
        }
      }
    }
    Files.write(output, lines);
  }

  /** Produces until a connection has authenticated again twice. */
  private static void outlast(Properties properties, String topic)
      throws InterruptedException, ExecutionException {
    properties.put("linger.ms", "50");
    try (var producer = producer(properties)) {
      while (total(producer, "successful-reauthentication-total") < 2) {
        producer.send(new ProducerRecord<>(topic, "key", "value")).get();
      }
      if (total(producer, "failed-reauthentication-total") > 0) {
        throw new IllegalStateException("a re-authentication failed");
      }
    }
  }

  private static double total(Producer<?, ?> producer, String metric) {
    return producer.metrics().values().stream()
        .filter(m -> m.metricName().name().equals(metric))
        .mapToDouble(m -> (Double) m.metricValue())
        .max()
        .orElseThrow();
  }
}
