"""Uploads a binary message in fragments, and works it off in small replies."""
import base64
import hashlib
import json
import queue
import sys

import paho.mqtt.client as mqtt

port, version = int(sys.argv[1]), sys.argv[2]
replies = queue.Queue()
client = mqtt.Client("python", protocol={"31": mqtt.MQTTv31, "311": mqtt.MQTTv311, "5": mqtt.MQTTv5}[version])
client.username_pw_set("bob", "secret")
client.on_message = lambda _client, _data, message: replies.put(message.payload)
client.connect("127.0.0.1", port)
client.subscribe("/proxy/responses/python", qos=1)
client.loop_start()


def ask(**command):
    client.publish("/proxy/commands/python", json.dumps(command), qos=1)
    payload = replies.get(timeout=50)
    reply = json.loads(payload)
    assert reply["status"] == "ok" and len(payload) <= command.get("max", 256), payload
    return reply


def body(reply):
    return base64.b64decode(reply["body64"]) if "body64" in reply else reply["body"].encode()


data = bytes(range(256)) * 20
parts = [base64.b64encode(data[at:at + 1024]).decode() for at in range(0, len(data), 1024)]
for number in (3, 2, 4):
    assert ask(op="fragment", msg=1, part=number, body64=parts[number - 1])["state"] == "assembling"
ask(op="fragment", msg=1, part=1, queue="destination", props={"größe": 5}, body64=parts[0])
done = ask(op="fragment", msg=1, part=5, last=True, sha256=hashlib.sha256(data).hexdigest(), body64=parts[4])
assert (done["state"], done["msg"]) == ("committed", 1), done

first = reply = ask(op="get", tx="work", begin=True, id=1, queue="destination", max=256)
assert (first["from"], first["size"], first["props"]) == ("bob", len(data), {"größe": "5"}), first
received = body(reply)
while reply.get("more"):
    reply = ask(op="read", tx="work", message_id=first["message_id"], offset=len(received), max=256)
    received += body(reply)
assert received == data

ask(op="put", tx="work", id=2, queue="destination.done", body=f"{len(received)} bytes")
assert ask(op="commit", tx="work", count=2)["state"] == "committed"
assert ask(op="get", tx="more", begin=True, id=1, queue="destination")["empty"]
client.disconnect()
