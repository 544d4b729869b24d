"""Protobuf and JSON Schema through Confluent's serializers.

It prints what one topic holds as JSON lines, and writes those values again to another topic.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from confluent_client import produce, records, registry
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory


def context(topic: str) -> SerializationContext:
    return SerializationContext(topic, MessageField.VALUE)


def copy_protobuf(source: str, target: str, descriptors: Path, message: str) -> None:
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    kind: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))
    deserialize = ProtobufDeserializer(kind, {}, registry())
    # Apicurio 2.3 fails on a second registration under an import's subject.
    imports = {"reference.subject.name.strategy": lambda _, file: f"{target}/{file.name}"}
    serialize = ProtobufSerializer(kind, registry(), imports)
    values = [deserialize(record.value(), context(source)) for record in records(source)]
    for value in values:
        print(json.dumps(json_format.MessageToDict(value)))
    produce(target, [("key", serialize(value, context(target))) for value in values])


def copy_json(source: str, target: str) -> None:
    """Both serializers validate each value against the schema that the source registered."""
    schema = registry().get_latest_version(f"{source}-value").schema.schema_str
    deserialize = JSONDeserializer(None, schema_registry_client=registry())
    serialize = JSONSerializer(schema, registry())
    values = [deserialize(record.value(), context(source)) for record in records(source)]
    for value in values:
        print(json.dumps(value))
    produce(target, [("key", serialize(value, context(target))) for value in values])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--protobuf", nargs=2, metavar=("DESCRIPTORS", "MESSAGE"))
    arguments = parser.parse_args()
    if arguments.protobuf:
        descriptors, message = arguments.protobuf
        copy_protobuf(arguments.source, arguments.target, Path(descriptors), message)
    else:
        copy_json(arguments.source, arguments.target)


if __name__ == "__main__":
    main()
