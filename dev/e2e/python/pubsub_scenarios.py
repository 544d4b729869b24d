"""Topics on demand, as publishers and subscribers see them. Usage: SCENARIO BROKER_PORT

The Rust test that runs this owns the processes, and takes requests on standard output.
"""

import json
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

import grpc
from agemo import (
    WILLS,
    Client,
    Publisher,
    Registry,
    create_topic,
    delete_topic,
    subject_topic,
    wait_until,
    will_of,
)

START, STOP, DELETED = "START", "STOP", "TOPIC DELETED"


def ask(*words: str) -> str:
    return input(" ".join(words) + "\n")


def metric(series: str) -> float:
    return float(ask("metric", series))


def records(outcome: str) -> float:
    return metric(f'rtd_pubsub_records_total{{outcome="{outcome}"')


def await_topics(state: str, count: int) -> None:
    series = f'rtd_pubsub_topics{{state="{state}"'
    wait_until(f"{count} topics are {state}", lambda: metric(series) == count)


def refusal(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def settle(service: str, port: int) -> None:
    """Returns once the service has acted on all that the broker has logged so far."""
    witness = Publisher()
    topic = witness.create(service)
    client = Client(port).subscribe(topic)
    witness.expect(topic, [START])
    delete_topic(service, topic)
    client.expect(topic, [DELETED])
    client.leave()


def lifecycle(port: int) -> None:
    service, publisher = ask("start rtd-pubsub"), Publisher()
    topic, broker, protocol = create_topic(service, publisher.id, publisher.uri)
    assert str(uuid.UUID(topic, version=4)) == topic
    assert (broker, protocol) == (f"mqtt://127.0.0.1:{port}", "mqtt_v5")
    first = Client(port, "a 1 b").subscribe("other/#").subscribe(f"{topic}/+")
    settle(service, port)
    assert publisher.calls == []

    first.subscribe(topic).subscribe(topic)
    publisher.expect(topic, [START])
    second = Client(port)
    second.unsubscribe(topic)
    second.subscribe(topic).leave()
    settle(service, port)
    publisher.expect(topic, [START])
    first.unsubscribe(topic)
    told = [START, STOP]
    publisher.expect(topic, told)

    for topic_filter in [topic, "#", "+", "+/#", f"{topic}/#", f"$share/group/{topic}"]:
        endings: list[Callable[[Client], object]] = [
            Client.drop,
            Client.leave,
            lambda client, held=topic_filter: client.unsubscribe(held),  # type: ignore[misc]
            lambda _: Client(port, "taken over").leave(),
        ]
        for end in endings:
            client = Client(port, "taken over").subscribe(topic_filter)
            publisher.expect(topic, [*told, START])
            end(client)
            told += [START, STOP]
            publisher.expect(topic, told)

    stored = Client(port, "stored", keeps_session=True).subscribe(topic)
    publisher.expect(topic, [*told, START])
    stored.drop()
    publisher.expect(topic, [*told, START, STOP])
    resumed = Client(port, "stored", keeps_session=True)
    publisher.expect(topic, [*told, START, STOP, START])

    delete_topic(service, "unknown")
    delete_topic(service, topic)
    resumed.expect(topic, [DELETED])
    assert resumed.received[0].qos == 1
    await_topics("subscribed", 0)
    late = Client(port).subscribe(topic)
    settle(service, port)
    assert late.received == []
    publisher.expect(topic, [*told, START, STOP, START])


def wills(port: int) -> None:
    service, publisher, other = ask("start rtd-pubsub"), Publisher(), Publisher()
    connection, listener = Client(port, publisher.id), Client(port).subscribe("+")
    topics, kept = [publisher.create(service), publisher.create(service)], other.create(service)
    for topic in topics:
        publisher.expect(topic, [START])
    listener.publish(WILLS, will_of(publisher.id))
    probes = 'rtd_pubsub_callbacks_total{action="probe",outcome="done"'
    wait_until("the will is looked into", lambda: metric(probes) == len(topics))
    assert listener.received == []
    connection.drop()
    for topic in topics:
        listener.expect(topic, [DELETED])
    await_topics("subscribed", 1)
    assert listener.payloads(kept) == []


def timers(port: int) -> None:
    service = ask("start rtd-pubsub --pubsub-remind-after 200ms --pubsub-expire-after 1s")
    publisher = Publisher()
    connection, topic = Client(port, publisher.id), publisher.create(service)
    wait_until("reminders come", lambda: len(publisher.calls) >= 3)
    assert set(publisher.actions(topic)) == {STOP}
    listener = Client(port).subscribe(topic)
    publisher.await_state(topic, START)
    # A clean exit, which leaves no will.
    publisher.server.stop(None).wait()
    connection.leave()
    listener.expect(topic, [DELETED])


def retries(port: int) -> None:
    service = ask("start rtd-pubsub")
    publishers = [Publisher(stalls=1), Publisher(refusals=2), Publisher()]
    topics = [publisher.create(service) for publisher in publishers]
    Client(port).subscribe("#")
    for publisher, topic in zip(publishers, topics, strict=True):
        publisher.await_state(topic, START)
    assert metric('rtd_pubsub_callbacks_total{action="START",outcome="refused"') == 2
    assert metric('rtd_pubsub_callbacks_total{action="START",outcome="unreachable"') >= 1


def restarts(port: int) -> None:
    service, publisher = ask("start rtd-pubsub"), Publisher()
    topic, unheard = publisher.create(service), publisher.create(service)
    ask("kill")
    unseen = Client(port).subscribe(f"$share/group/{topic}")
    service = ask("start rtd-pubsub")
    publisher.expect(topic, [START])
    publisher.expect(unheard, [START])
    clock = Client(port).subscribe("$SYS/broker/uptime")
    wait_until("the broker has counted thrice", lambda: len(clock.received) > 4)
    publisher.expect(topic, [START])
    unseen.leave()
    publisher.expect(topic, [START, STOP])
    publisher.expect(unheard, [START, STOP])

    ask("stop-broker")
    publisher.expect(topic, [START, STOP, START])
    assert ask("health").startswith("503")
    ask("start-broker")
    publisher.expect(topic, [START, STOP, START, STOP])
    Client(port, "stored", keeps_session=True).subscribe(topic)
    publisher.expect(topic, [START, STOP, START, STOP, START])

    # A deletion outlasts both, and the service starts without its broker.
    ask("stop-broker")
    delete_topic(service, topic)
    ask("kill")
    ask("start rtd-pubsub")
    ask("start-broker")
    Client(port, "stored", keeps_session=True).expect(topic, [DELETED])
    # Nothing tells which topic that session holds, so the doubt lasts until it ends.
    await_topics("assumed", 1)
    Client(port, "stored").leave()
    publisher.await_state(unheard, STOP)


def silent_broker(_: int) -> None:
    service, publisher = ask("start rtd-pubsub"), Publisher()
    publisher.expect(publisher.create(service), [START])
    health = ask("health")
    assert health.startswith("503") and "log_dest topic" in health, health


def guards(_: int) -> None:
    token, publisher = "a-secret-for-publishers", Publisher()
    service = ask("start rtd-pubsub -l trace --pubsub-token", token)

    def create(callback: str, token: str = token) -> str:
        return refusal(lambda: create_topic(service, publisher.id, callback, token))

    assert create(publisher.uri, "") == create(publisher.uri, "wrong") == "UNAUTHENTICATED"
    assert create("no address") == "INVALID_ARGUMENT"
    assert create(f"{publisher.uri}/{'x' * 5000}") == "OUT_OF_RANGE"
    # This name means loopback too, but it is not on the list.
    assert create(publisher.uri.replace("127.0.0.1", "bus.localhost")) == "PERMISSION_DENIED"
    topic = create_topic(service, publisher.id, publisher.uri, token)[0]
    assert refusal(lambda: delete_topic(service, topic)) == "UNAUTHENTICATED"
    assert refusal(lambda: subject_topic(service, "route/15")) == "FAILED_PRECONDITION"
    await_topics("idle", 1)
    assert (ask("logged TRACE"), ask("logged", token)) == ("true", "false")


def chariott(port: int) -> None:
    registry, folder = Registry(), Path(ask("home"), "config")
    folder.mkdir()
    (folder / "constants.yaml").write_text("topic_deletion_message: gone\nretry_interval_secs: 1")
    (folder / "pub_sub_service_settings.yaml").write_text(
        f"chariott_uri: {registry.uri}\nnamespace: sdv.pubsub\nname: overridden\n"
    )

    def start() -> str:
        service = ask("start rtd-pubsub -n dynamic.pubsub -v 1.2")
        entry = ["sdv.pubsub", "dynamic.pubsub", "1.2", f"http://{service}"]
        entry += ["grpc+proto", "pubsub.v1.pubsub.proto"]
        wait_until("it is registered", lambda: list(registry.entries.values()) == [entry])
        return service

    start()
    ask("kill")
    service, publisher = start(), Publisher()
    topic = publisher.create(service)
    listener = Client(port).subscribe(topic)
    delete_topic(service, topic)
    listener.expect(topic, ["gone"])
    ask("stop")
    assert registry.entries == {}


def buses(client: Client, topic: str, count: int) -> list[tuple[str, int]]:
    wait_until(f"{count} buses arrive", lambda: len(client.payloads(topic)) >= count)
    return sorted((bus["id"], bus["timestamp"]) for bus in map(json.loads, client.payloads(topic)))


def kafka(port: int) -> None:
    """`report N` writes three records dated N: a and b on route 15, b and c in the area."""
    service = ask("start rtd-pubsub")
    subjects = {"route/15": "ab", "vehicle/c": "c", "h3/85268cdbfffffff": "bc"}
    topics = {subject_topic(service, subject): ids for subject, ids in subjects.items()}
    assert refusal(lambda: subject_topic(service, "gps")) == "INVALID_ARGUMENT"
    assert refusal(lambda: delete_topic(service, next(iter(topics)))) == "PERMISSION_DENIED"
    wait_until("it reads Kafka", lambda: ask("health").startswith("200"))
    ask("report 1")
    wait_until("nobody wanted them", lambda: records("unwanted") == 3)

    client = Client(port).subscribe("+")
    await_topics("subscribed", 3)
    ask("report 2")
    wait_until("they are sent", lambda: records("sent") == 5)
    client.unsubscribe("+")
    await_topics("idle", 3)
    ask("report 3")
    wait_until("nobody wanted them", lambda: records("unwanted") == 6)
    assert records("sent") == 5

    ask("stop")
    client.subscribe("+")
    ask("report 4")
    service = ask("start rtd-pubsub")
    assert [subject_topic(service, subject) for subject in subjects] == list(topics)
    for topic, ids in topics.items():
        expected = [(vehicle, time) for vehicle in ids for time in (2, 4)]
        assert buses(client, topic, len(expected)) == expected


def embedded(port: int) -> None:
    service = ask("start rtd run --no-live --simulate --simulate-vehicles 5 --poll-interval 1s")
    topic = subject_topic(service, "vehicle/sim-1")
    wait_until("records go by", lambda: records("unwanted") >= 5)
    count = "$SYS/broker/publish/messages/received"
    watcher = Client(port).subscribe("$SYS/broker/uptime").subscribe(count)
    wait_until("the broker has counted again", lambda: len(watcher.received) > 3)
    assert watcher.payloads(count) == ["0"], watcher.payloads(count)

    client = Client(port).subscribe(topic)
    assert {vehicle for vehicle, _ in buses(client, topic, 2)} == {"sim-1"}
    wait_until("the broker counts them", lambda: watcher.payloads(count)[-1] != "0")
    ask("stop")


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
