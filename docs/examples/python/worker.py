"""worker.py: counts the lines of each job. Each job gets exactly one result."""

import sys

from device import Device, new_name

device = Device("worker")
while True:
    tx = new_name()
    reply = job = device.ask(f"get tx={tx} begin queue=jobs wait=4s")
    if "empty" in job:
        continue
    lines = offset = 0
    while reply.ok:
        lines, offset = lines + reply.body.count(b"\n"), offset + len(reply.body)
        if "more" not in reply:
            break
        reply = device.ask(f"read tx={tx} message_id={job['message_id']} offset={offset}")
    if reply.ok:
        reply = device.ask(f"put tx={tx} queue=results", f"{lines} lines".encode())
    if reply.ok:
        reply = device.ask(f"commit tx={tx} count=2")  # It removes the job and adds the result.
    # After a timeout the job is back on its queue, and comes round again.
    if not reply.ok and reply["code"] != "TX_FINISHED":
        device.ask(f"backout tx={tx}")
        sys.exit(str(reply))
