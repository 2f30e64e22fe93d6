package io.penstock.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.StringJoiner;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.CommandLineRunner;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Component;

/** Prints records as Kafka's console consumer does, until it has seen a given count. */
@Component
@Profile("consume")
class Listener implements CommandLineRunner {
  private final CountDownLatch remaining;

  Listener(@Value("${count}") int count) {
    remaining = new CountDownLatch(count);
  }

  @KafkaListener(topics = "${topic}")
  void print(ConsumerRecord<String, String> record) {
    var headers = new StringJoiner(",");
    for (Header header : record.headers()) {
      headers.add(header.key() + ":" + new String(header.value(), UTF_8));
    }
    String line =
        "Partition:%d\tOffset:%d\t%s\t%s\t%s\n"
            .formatted(record.partition(), record.offset(), headers, record.key(), record.value());
    System.out.writeBytes(line.getBytes(UTF_8));
    remaining.countDown();
  }

  @Override
  public void run(String... args) throws InterruptedException {
    remaining.await();
  }
}
