"""The protocol's two habits, on paho-mqtt 1.6 or 2."""

import os
import queue
import secrets
from urllib.parse import urlsplit

import paho.mqtt.client as mqtt

RESEND_SECONDS = 5


def new_name():
    """Habit 1: never reuse a name, not even after a reboot."""
    return secrets.token_hex(8)


class Reply(dict):
    """A reply's fields, still percent-encoded, and its body."""

    def __init__(self, payload):
        line, _, self.body = payload.partition(b"\n")
        status, *fields = line.decode().split(" ")
        self.ok = status == "ok"
        super().__init__(field.split("=", 1) for field in fields)

    def __str__(self):
        return f"{self.get('code')}: {self.body.decode(errors='replace')}"


class Device:
    def __init__(self, name):
        self.commands = f"/proxy/commands/{name}"
        self.events = queue.Queue()  # replies, and None for each new connection
        version = [mqtt.CallbackAPIVersion.VERSION2] if hasattr(mqtt, "CallbackAPIVersion") else []
        self.mqtt = mqtt.Client(*version)
        self.mqtt.username_pw_set(os.getenv("TXGATE_USER") or None, os.getenv("TXGATE_PASSWORD"))
        self.mqtt.on_connect = lambda *_: self.mqtt.subscribe(f"/proxy/responses/{name}")
        self.mqtt.on_subscribe = lambda *_: self.events.put(None)
        self.mqtt.on_message = lambda _client, _data, message: self.events.put(Reply(message.payload))
        url = urlsplit(os.getenv("TXGATE_URL", "tcp://127.0.0.1:1883"))
        self.mqtt.connect(url.hostname, url.port or 1883)
        self.mqtt.loop_start()  # It reconnects by itself.
        try:
            self.events.get(timeout=30)
        except queue.Empty:
            raise SystemExit("not let in; check TXGATE_USER and TXGATE_PASSWORD") from None

    def ask(self, line, body=b""):
        """Habit 2: send the same bytes until the reply comes."""
        name = new_name()
        command = f"{line} id={name}\n".encode() + body
        reply = None
        while True:
            if reply is None:
                self.mqtt.publish(self.commands, command)  # QoS 0: the reply is the receipt.
            try:
                reply = self.events.get(timeout=RESEND_SECONDS)
            except queue.Empty:
                reply = None
            if reply and reply.get("id") == name and reply.get("state") != "pending":
                return reply
