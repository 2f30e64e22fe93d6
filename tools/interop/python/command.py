"""The command line that ../program_test.go describes."""

import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

RECORDS_PER_TRANSACTION = 1000


class Record(NamedTuple):
    headers: list[tuple[str, bytes]]
    key: bytes
    value: bytes


def read_records() -> list[Record]:
    records = []
    for line in sys.stdin.buffer:
        headers, key, value = line.removesuffix(b"\n").split(b"\t")
        pairs = (header.split(b":") for header in headers.split(b","))
        records.append(Record([(name.decode(), text) for name, text in pairs], key, value))
    return records


def print_record(partition: int, offset: int, record: Record) -> None:
    headers = b",".join(name.encode() + b":" + text for name, text in record.headers)
    fields = (partition, offset, headers, record.key, record.value)
    sys.stdout.buffer.write(b"Partition:%d\tOffset:%d\t%s\t%s\t%s\n" % fields)


def main(
    produce: Callable[[str, str, str, list[Record]], None],
    transact: Callable[[str, str, Iterable[tuple[list[Record], bool]]], None],
    consume: Callable[[str, str, str, int], None],
) -> None:
    match sys.argv[1:]:
        case ["produce", addr, topic, codec]:
            produce(addr, topic, codec, read_records())
        case ["transact", addr, topic]:
            records = read_records()
            starts = range(0, len(records), RECORDS_PER_TRANSACTION)
            chunks = (records[start : start + RECORDS_PER_TRANSACTION] for start in starts)
            transact(addr, topic, ((chunk, commit) for chunk in chunks for commit in (False, True)))
        case ["consume", addr, topic, group, count]:
            consume(addr, topic, group, int(count))
        case _:
            sys.exit(f"unknown command {sys.argv[1:]}")
