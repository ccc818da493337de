"""sale.py ITEM: the order and the change of stock both happen, or neither."""

import sys

from device import Device, new_name

device, tx, item = Device("till"), new_name(), sys.argv[1]

reply = device.ask(f"put tx={tx} begin queue=orders", item.encode())
if reply.ok:
    reply = device.ask(f"put tx={tx} queue=stock", f"-1 {item}".encode())
if reply.ok:
    reply = device.ask(f"commit tx={tx} count=2")
if not reply.ok:
    if device.ask(f"backout tx={tx}").get("state") != "backed_out":
        sys.exit(f"the sale is in doubt: {reply}")
    sys.exit(f"not sold: {reply}")
print("sold")
