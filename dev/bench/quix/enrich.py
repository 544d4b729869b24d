"""The enrichment job of rtd-stream on Quix Streams, rule for rule, set up from the same variables.

It decodes in the processor, so that a rejected record can be passed on as it arrived.
"""

import io
import json
import os
import struct
import urllib.request
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import fastavro
from fastavro.types import Schema
from h3.api.basic_str import latlng_to_cell  # type: ignore[import-untyped]
from quixstreams import Application, State, message_context
from quixstreams.state.rocksdb import RocksDBOptions

from track import RejectedError, Track

FIRST_MILLISECOND_TIMESTAMP = 100_000_000_000
MAX_TEXT_BYTES = 1024
H3_RESOLUTION = 12

FRAME_HEADER = struct.Struct(">bi")

Report = dict[str, Any]
Headers = Sequence[tuple[str, str | bytes]]


class Outcome(NamedTuple):
    """The bytes to write, and the reason if they are a rejected input."""

    value: bytes
    rejection: str | None = None


def call_registry(path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
    request = urllib.request.Request(
        os.environ["SCHEMA_REGISTRY_URL"] + path,
        data=json.dumps(body).encode() if body else None,
        headers={"Content-Type": "application/vnd.schemaregistry.v1+json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return dict(json.load(response))


@cache
def schema_of(schema_id: int) -> Schema:
    return fastavro.parse_schema(json.loads(call_registry(f"/schemas/ids/{schema_id}")["schema"]))


@cache
def output_schema() -> tuple[bytes, Schema]:
    """The frame header and the schema of the enriched topic."""
    text = Path(os.environ["OUTPUT_SCHEMA"]).read_text()
    subject = f"{os.environ['ENRICHED_TOPIC']}-value"
    schema_id = call_registry(f"/subjects/{subject}/versions", {"schema": text})["id"]
    return FRAME_HEADER.pack(0, schema_id), fastavro.parse_schema(json.loads(text))


def decode(value: bytes) -> Report:
    try:
        frame = io.BytesIO(value)
        magic, schema_id = FRAME_HEADER.unpack(frame.read(FRAME_HEADER.size))
        if magic != 0:
            raise RejectedError("undecodable")
        return cast(Report, fastavro.schemaless_reader(frame, schema_of(schema_id)))
    except (struct.error, EOFError, IndexError, ValueError) as error:
        raise RejectedError("undecodable") from error


def encode(report: Report) -> bytes:
    header, schema = output_schema()
    frame = io.BytesIO()
    frame.write(header)
    fastavro.schemaless_writer(frame, schema, report)
    return frame.getvalue()


def check_text(report: Report) -> None:
    if not report["id"]:
        raise RejectedError("invalid")
    for name in ("id", "label", "routeId", "tripId", "stopId"):
        if report[name] and len(report[name].encode()) > MAX_TEXT_BYTES:
            raise RejectedError("invalid")


def epoch_millis(timestamp: int) -> int:
    if timestamp < FIRST_MILLISECOND_TIMESTAMP:
        return max(timestamp * 1000, -(2**63))
    while timestamp >= FIRST_MILLISECOND_TIMESTAMP * 1000:
        timestamp //= 1000
    return timestamp


def enrich(
    value: bytes, _key: bytes, published: int, _headers: Headers, state: State[str, bytes]
) -> Outcome | None:
    """Quix Streams keeps state by the record's key, which is the vehicle id."""
    try:
        report = decode(value)
        check_text(report)
        report["timestamp"] = epoch_millis(report["timestamp"])
        location, bearing = report["location"], report["bearing"]
        fix = (report["timestamp"], location["lon"], location["lat"])
        track = Track.load(state.get_bytes("track"), published)
        try:
            movement = track.judge(fix, report["timeSource"] == "header", published)
        finally:
            state.set_bytes("track", track.dump())
    except RejectedError as reason:
        return Outcome(value, str(reason))
    if movement is None:
        return None
    report["milesPerHour"], report["meters"], report["seconds"] = movement
    report["h3"] = latlng_to_cell(location["lat"], location["lon"], H3_RESOLUTION)
    if bearing is not None and not 0 <= bearing <= 360:
        report["bearing"] = None
    return Outcome(encode(report))


def headers_of(outcome: Outcome, _key: bytes, _published: int, headers: Headers) -> Headers:
    if outcome.rejection is None:
        return headers
    source = message_context()
    added = {
        "exception": outcome.rejection,
        "topic": source.topic,
        "partition": source.partition,
        "offset": source.offset,
    }
    return [(f"__streams.errors.{name}", str(value).encode()) for name, value in added.items()]


def main() -> None:
    app = Application(
        broker_address=os.environ["BOOTSTRAP_SERVERS"],
        consumer_group=os.environ["APPLICATION_ID"],
        state_dir=os.environ["STATE_DIR"],
        processing_guarantee="exactly-once",
        commit_interval=int(os.environ["COMMIT_INTERVAL_MS"]) / 1000,
        auto_offset_reset="earliest",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"compression.type": "lz4", "linger.ms": 100, "retry.backoff.ms": 10},
        # As in the other jobs, the changelog makes the state durable.
        rocksdb_options=RocksDBOptions(use_fsync=False),
        # This check would run after every record.
        broker_availability_timeout=0,
        loglevel="WARNING",
    )
    positions, enriched, rejected = (
        app.topic(os.environ[name], value_deserializer="bytes", value_serializer="bytes")
        for name in ("POSITION_TOPIC", "ENRICHED_TOPIC", "REJECTED_TOPIC")
    )
    outcomes = app.dataframe(positions).apply(enrich, stateful=True, metadata=True).filter(bool)
    outcomes.set_headers(headers_of).apply(lambda outcome: outcome.value).to_topic(
        lambda _value, _key, _published, headers: rejected if headers else enriched
    )
    app.run()


if __name__ == "__main__":
    main()
