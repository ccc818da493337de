"""upload.py NAME FILE: run it again with the same NAME, and it resumes."""

import hashlib
import os
import sys

from device import Device

PART_BYTES = 64 * 1024

device, name, file = Device("camera"), sys.argv[1], open(sys.argv[2], "rb")
last = max(1, -(-os.path.getsize(file.name) // PART_BYTES))
digest = hashlib.sha256()
while block := file.read(PART_BYTES):
    digest.update(block)


def send(part):
    line = f"fragment msg={name} part={part}"
    if part == 1:
        line += " queue=uploads"
    if part == last:
        line += f" last sha256={digest.hexdigest()}"
    file.seek((part - 1) * PART_BYTES)
    reply = device.ask(line, file.read(PART_BYTES))
    if not reply.ok and reply["code"] != "FRAGMENT_MISSING":
        sys.exit(f"part {part}: {reply}")
    return reply


# The last part goes first. From then on each reply lists all that is missing,
# so the device has no progress to remember.
reply = send(last)
while reply["state"] != "committed":
    first_gap = reply.get("missing", str(last)).split(",")[0]
    reply = send(int(first_gap.split("-")[0]))
print("uploaded")
