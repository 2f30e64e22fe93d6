"""kafka-python."""

from collections.abc import Iterable
from itertools import islice

from kafka import KafkaConsumer, KafkaProducer

from command import Record, main, print_record


def send(producer: KafkaProducer, topic: str, records: list[Record]) -> None:
    results = [producer.send(topic, record.value, record.key, record.headers) for record in records]
    for result in results:
        result.get()


def produce(addr: str, topic: str, codec: str, records: list[Record]) -> None:
    producer = KafkaProducer(bootstrap_servers=addr, compression_type=codec or None)
    send(producer, topic, records)
    producer.close()


def transact(addr: str, topic: str, transactions: Iterable[tuple[list[Record], bool]]) -> None:
    producer = KafkaProducer(bootstrap_servers=addr, transactional_id="writer")
    producer.init_transactions()
    for records, commit in transactions:
        producer.begin_transaction()
        send(producer, topic, records)
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()
    producer.close()


def consume(addr: str, topic: str, group: str, count: int) -> None:
    consumer = KafkaConsumer(topic, bootstrap_servers=addr, group_id=group, auto_offset_reset="earliest")
    for message in islice(consumer, count):
        print_record(message.partition, message.offset, Record(message.headers, message.key, message.value))
    consumer.close()


if __name__ == "__main__":
    main(produce, transact, consume)
