package io.penstock.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.CommandLineRunner;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Component;

/** Sends each line of standard input: headers, key and value, with tabs between them. */
@Component
@Profile("produce")
class Sender implements CommandLineRunner {
  private final KafkaTemplate<String, String> template;
  private final String topic;

  Sender(KafkaTemplate<String, String> template, @Value("${topic}") String topic) {
    this.template = template;
    this.topic = topic;
  }

  @Override
  public void run(String... args) throws IOException {
    new String(System.in.readAllBytes(), UTF_8)
        .lines()
        .map(line -> template.send(parse(line)))
        .toList()
        .forEach(CompletableFuture::join);
  }

  private ProducerRecord<String, String> parse(String line) {
    String[] fields = line.split("\t");
    var record = new ProducerRecord<>(topic, fields[1], fields[2]);
    for (String header : fields[0].split(",")) {
      String[] nameAndValue = header.split(":");
      record.headers().add(nameAndValue[0], nameAndValue[1].getBytes(UTF_8));
    }
    return record;
  }
}
