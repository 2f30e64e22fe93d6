"""kafka-python."""

import logging
import os
import sys
from collections.abc import Iterable
from itertools import islice

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import SaslAuthenticationFailedError

from command import Record, main, print_record

VARIABLES = {
    "security_protocol": "SECURITY_PROTOCOL",
    "ssl_cafile": "TLS_CA",
    "ssl_certfile": "TLS_CERT",
    "ssl_keyfile": "TLS_KEY",
    "sasl_mechanism": "SASL_MECHANISM",
    "sasl_plain_username": "SASL_USER",
    "sasl_plain_password": "SASL_PASSWORD",
}
SECURITY = {setting: os.environ[name] for setting, name in VARIABLES.items() if name in os.environ}


class ExitOnRefusal(logging.Handler):
    """The client only logs a refused password, and tries it again for 30 s."""

    def emit(self, record: logging.LogRecord) -> None:
        if any(isinstance(arg, SaslAuthenticationFailedError) for arg in record.args or ()):
            sys.stderr.write(record.getMessage() + "\n")
            os._exit(1)  # this is the client's own thread


def send(producer: KafkaProducer, topic: str, records: list[Record]) -> None:
    results = [producer.send(topic, record.value, record.key, record.headers) for record in records]
    for result in results:
        result.get()


def produce(addr: str, topic: str, codec: str, records: list[Record]) -> None:
    producer = KafkaProducer(bootstrap_servers=addr, compression_type=codec or None, **SECURITY)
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
    consumer = KafkaConsumer(topic, bootstrap_servers=addr, group_id=group, auto_offset_reset="earliest", **SECURITY)
    for message in islice(consumer, count):
        print_record(message.partition, message.offset, Record(message.headers, message.key, message.value))
    consumer.close()


if __name__ == "__main__":
    logging.getLogger("kafka").addHandler(ExitOnRefusal())
    main(produce, transact, consume)
