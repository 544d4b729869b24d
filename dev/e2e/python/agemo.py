"""Agemo's publisher and subscriber and Chariott's registry, sharing no code or schema with ours.

Every field on this wire is a string or a nested message, so a message here is just its fields in
the order of their numbers.
"""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import grpc
import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

PATIENCE = 120
LENGTH_DELIMITED = 2
WILLS = "publisher/disconnect"

Handler = Callable[[bytes, grpc.ServicerContext], bytes]


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


def encode(*fields: str) -> bytes:
    message = bytearray()
    for number, field in enumerate(fields, 1):
        message.append(number << 3 | LENGTH_DELIMITED)
        length = len(field.encode())
        while length > 0x7F:
            message.append(length & 0x7F | 0x80)
            length >>= 7
        message += bytes([length]) + field.encode()
    return bytes(message)


def split(message: bytes) -> list[bytes]:
    fields: list[bytes] = []
    rest = iter(message)
    for tag in rest:
        assert tag == (len(fields) + 1) << 3 | LENGTH_DELIMITED, message
        length = 0
        for place, byte in enumerate(rest):
            length |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        fields.append(bytes(next(rest) for _ in range(length)))
    return fields


def decode(message: bytes) -> list[str]:
    return [field.decode() for field in split(message)]


def call(address: str, path: str, *fields: str, token: str = "") -> list[str]:
    metadata = (("authorization", f"Bearer {token}"),) if token else ()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(path)
        return decode(method(encode(*fields), timeout=PATIENCE, metadata=metadata))


def create_topic(service: str, publisher: str, callback: str, token: str = "") -> list[str]:
    return call(service, "/pubsub.PubSub/CreateTopic", publisher, callback, "grpc", token=token)


def delete_topic(service: str, topic: str, token: str = "") -> None:
    assert call(service, "/pubsub.PubSub/DeleteTopic", topic, token=token) == []


def subject_topic(service: str, subject: str) -> str:
    path = "/sample_publisher.SamplePublisher/GetSubscriptionInfo"
    protocol, broker, metadata = call(service, path, subject)
    assert protocol == "mqtt_v5" and broker.startswith("mqtt://127.0.0.1:")
    return str(json.loads(metadata)["topic"])


def will_of(client: str) -> str:
    return f"client_id: {client} has lost connection"


class Server:
    def __init__(self, service: str, methods: dict[str, Handler]) -> None:
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()
        }
        self.server = grpc.server(
            ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(service, handlers)]
        )
        self.uri = f"http://127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()


class Publisher(Server):
    """Notes its callbacks. It fails the first `refusals` of them, and sits out `stalls`."""

    def __init__(self, refusals: int = 0, stalls: int = 0) -> None:
        self.id = f"pub_{uuid.uuid4()}"
        self.calls: list[list[str]] = []
        self.refusals, self.stalls = refusals, stalls
        super().__init__("publisher.PublisherCallback", {"ManageTopicCallback": self.manage})

    def manage(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        if self.stalls:
            self.stalls -= 1
            wait_until("the caller hangs up", lambda: not context.is_active())
        elif self.refusals:
            self.refusals -= 1
            context.abort(grpc.StatusCode.INTERNAL, "not now")
        else:
            self.calls.append(decode(request))
        return b""

    def create(self, service: str) -> str:
        return create_topic(service, self.id, self.uri)[0]

    def actions(self, topic: str) -> list[str]:
        return [action for called, action in self.calls if called == topic]

    def expect(self, topic: str, actions: Sequence[str]) -> None:
        """Waits until these, and no others, are all that it has been told about the topic."""
        wait_until(f"{actions} arrive", lambda: len(self.actions(topic)) >= len(actions))
        assert self.actions(topic) == actions, self.actions(topic)

    def await_state(self, topic: str, action: str) -> None:
        wait_until(f"{action} is the last word", lambda: self.actions(topic)[-1:] == [action])


class Registry(Server):
    """Turns away its first caller."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, ...], list[str]] = {}
        self.is_ready = False
        methods: dict[str, Handler] = {"Register": self.register, "Unregister": self.unregister}
        super().__init__("service_registry.ServiceRegistry", methods)

    def register(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        entry = decode(split(request)[0])
        if not self.is_ready:
            self.is_ready = True
            context.abort(grpc.StatusCode.UNAVAILABLE, "starting")
        if tuple(entry[:3]) in self.entries:
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "registered")
        self.entries[tuple(entry[:3])] = entry
        return b""

    def unregister(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        if self.entries.pop(tuple(decode(request)), None) is None:
            context.abort(grpc.StatusCode.NOT_FOUND, "not registered")
        return b""


class Client:
    """An MQTT 5 connection with the customary will. It never reconnects by itself."""

    def __init__(self, port: int, name: str = "", keeps_session: bool = False) -> None:
        self.received: list[mqtt.MQTTMessage] = []
        self.answered = threading.Semaphore(0)
        name = name or f"sub_{uuid.uuid4()}"
        self.mqtt = mqtt.Client(
            CallbackAPIVersion.VERSION2, name, protocol=mqtt.MQTTv5, reconnect_on_failure=False
        )
        self.mqtt.on_message = lambda _, __, message: self.received.append(message)
        self.mqtt.on_connect = self.mqtt.on_subscribe = self.mqtt.on_unsubscribe = self.answer
        self.mqtt.will_set(WILLS, will_of(name), qos=1)
        terms = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        terms.SessionExpiryInterval = 3600 if keeps_session else 0
        self.mqtt.connect("127.0.0.1", port, clean_start=not keeps_session, properties=terms)
        self.mqtt.loop_start()
        assert self.answered.acquire(timeout=PATIENCE)

    def answer(self, *_: object) -> None:
        self.answered.release()

    def subscribe(self, topic_filter: str) -> "Client":
        self.mqtt.subscribe(topic_filter, qos=1)
        assert self.answered.acquire(timeout=PATIENCE)
        return self

    def unsubscribe(self, topic_filter: str) -> None:
        self.mqtt.unsubscribe(topic_filter)
        assert self.answered.acquire(timeout=PATIENCE)

    def publish(self, topic: str, payload: str) -> None:
        self.mqtt.publish(topic, payload, qos=1).wait_for_publish(PATIENCE)

    def leave(self) -> None:
        self.mqtt.disconnect()
        self.mqtt.loop_stop()

    def drop(self) -> None:
        connection = self.mqtt.socket()
        assert isinstance(connection, socket.socket)
        connection.shutdown(socket.SHUT_RDWR)
        self.mqtt.loop_stop()

    def payloads(self, topic: str) -> list[str]:
        return [message.payload.decode() for message in self.received if message.topic == topic]

    def expect(self, topic: str, payloads: Sequence[str]) -> None:
        wait_until(f"{payloads} arrive", lambda: len(self.payloads(topic)) >= len(payloads))
        assert self.payloads(topic) == payloads, self.payloads(topic)
