package io.penstock.interop;

import java.util.List;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.stereotype.Component;
import org.springframework.util.backoff.FixedBackOff;

/** Copies a topic in the container's transactions, and fails every third one after its sends. */
@Component
@Profile("relay")
class Relay {
  private static final String TARGET = "relayed";

  private final KafkaTemplate<String, String> template;
  private int batches;

  Relay(KafkaTemplate<String, String> template) {
    this.template = template;
  }

  @Bean
  static NewTopic target() {
    return TopicBuilder.name(TARGET).partitions(2).build();
  }

  /** The default gives up on a record after ten tries. */
  @Bean
  static DefaultAfterRollbackProcessor<Object, Object> retryForGood() {
    return new DefaultAfterRollbackProcessor<>(new FixedBackOff(0));
  }

  @KafkaListener(topics = "${topic}", batch = "true")
  void copy(List<ConsumerRecord<String, String>> records) {
    for (var from : records) {
      template.send(new ProducerRecord<>(TARGET, null, from.key(), from.value(), from.headers()));
    }
    if (++batches % 3 == 0) {
      template.flush();
      throw new IllegalStateException("a planned rollback");
    }
  }
}
