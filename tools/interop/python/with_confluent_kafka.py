"""confluent-kafka, which bundles a current librdkafka. GROUP_PROTOCOL sets group.protocol."""

import os
from collections.abc import Iterable
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

from command import Record, main, print_record


def send(producer: Producer, topic: str, records: list[Record]) -> None:
    def raise_failure(error: KafkaError | None, _: Message) -> None:
        if error:
            raise KafkaException(error)

    for record in records:
        producer.produce(topic, record.value, record.key, headers=[*record.headers], on_delivery=raise_failure)
    producer.flush()


def produce(addr: str, topic: str, codec: str, records: list[Record]) -> None:
    send(Producer({"bootstrap.servers": addr, "compression.type": codec or "none"}), topic, records)


def transact(addr: str, topic: str, transactions: Iterable[tuple[list[Record], bool]]) -> None:
    producer = Producer({"bootstrap.servers": addr, "transactional.id": "writer"})
    producer.init_transactions()
    for records, commit in transactions:
        producer.begin_transaction()
        send(producer, topic, records)
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()


def consume(addr: str, topic: str, group: str, count: int) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": addr,
            "group.id": group,
            "group.protocol": os.environ.get("GROUP_PROTOCOL", "classic"),
            "auto.offset.reset": "earliest",
        }
    )
    consumer.subscribe([topic])
    while count > 0:
        message = consumer.poll(1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        record = cast(Record, (message.headers(), message.key(), message.value()))
        print_record(cast(int, message.partition()), cast(int, message.offset()), Record(*record))
        count -= 1
    consumer.close()


if __name__ == "__main__":
    main(produce, transact, consume)
