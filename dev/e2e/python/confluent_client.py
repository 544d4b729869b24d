"""Reads and writes topics with Confluent's client, which shares no serde code with ours.

The servers are named by BOOTSTRAP_SERVERS and SCHEMA_REGISTRY_URL.
"""

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

TIMEOUT_SECONDS = 60


def registry() -> SchemaRegistryClient:
    return SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})


def read(topic: str) -> None:
    """Prints the topic's committed records as JSON lines, one partition after another."""
    deserialize = AvroDeserializer(registry())
    context = SerializationContext(topic, MessageField.VALUE)
    for message in records(topic):
        key = (message.key() or b"").decode()
        print(json.dumps({"key": key, "value": deserialize(message.value(), context)}))


def records(topic: str) -> Iterator[Message]:
    consumer = Consumer(
        {
            "bootstrap.servers": os.environ["BOOTSTRAP_SERVERS"],
            "group.id": f"{topic}-python",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
        }
    )
    for partition in sorted(consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions):
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        while (message := next_record(consumer)) is not None:
            yield message
    consumer.close()


def next_record(consumer: Consumer) -> Message | None:
    """The next record, or None at the end of the partition."""
    message = consumer.poll(TIMEOUT_SECONDS)
    if message is None:
        raise TimeoutError("the broker sent nothing")
    if (error := message.error()) is None:
        return message
    if error.code() == KafkaError._PARTITION_EOF:
        return None
    raise KafkaException(error)


def write(topic: str, schema: Path, values: str) -> None:
    """Writes a JSON array of values, keyed by their `id` and partitioned as Java does."""
    serialize = AvroSerializer(registry(), schema.read_text())
    context = SerializationContext(topic, MessageField.VALUE)
    produce(topic, [(value["id"], serialize(value, context)) for value in json.loads(values)])


def produce(topic: str, pairs: Iterable[tuple[str, bytes | None]]) -> None:
    producer = Producer(
        {
            "bootstrap.servers": os.environ["BOOTSTRAP_SERVERS"],
            "partitioner": "murmur2_random",
            "enable.idempotence": True,
        }
    )
    for key, value in pairs:
        producer.produce(topic, value, key, on_delivery=check_delivery)
    if producer.flush(TIMEOUT_SECONDS) > 0:
        raise TimeoutError("the broker did not acknowledge every record")


def check_delivery(error: KafkaError | None, _message: Message) -> None:
    if error is not None:
        raise KafkaException(error)


def register(topic: str, schema: Path) -> None:
    """Registers a schema for the topic's values."""
    registry().register_schema(f"{topic}-value", Schema(schema.read_text(), "AVRO"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    types = {"topic": str, "schema": Path, "values": str}
    for action, names in [
        (read, ["topic"]),
        (write, ["topic", "schema", "values"]),
        (register, ["topic", "schema"]),
    ]:
        command = commands.add_parser(action.__name__, help=action.__doc__)
        command.set_defaults(action=action)
        for name in names:
            command.add_argument(name, type=types[name])
    arguments = vars(parser.parse_args())
    arguments.pop("action")(**arguments)


if __name__ == "__main__":
    main()
