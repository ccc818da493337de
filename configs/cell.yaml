# One cell of a large fleet: two or three gateways with this file, and a database
# of their own. docs/deployment.md has the layout. Copy the file, put the cell's
# name for cell07, and beside it run:
#
#   touch passwd
#   export DATABASE_PASSWORD=… RABBITMQ_PASSWORD=…
#   txgate user add till-7 --config cell.yaml
#   txgate serve --config cell.yaml

store: postgres://txgate:${DATABASE_PASSWORD}@127.0.0.1:5432/cell07

mqtt:
  listen: [tcp://127.0.0.1:1883]
  # For other machines, with the tls section below:
  # listen: [tls://0.0.0.0:8883]
http:
  listen: 127.0.0.1:8080
# tls: {cert: server.pem, key: server.key, client_ca: devices.pem}

queues:
  "devices.*": {max_depth: 1000, ttl: 30d}
  downlink: {commands: true}

remotes:
  # Every cell feeds the same queue there, and keeps accepting while it is down.
  # Back ends reach a device with a command, on the queue of its cell.
  central:
    url: amqp://txgate:${RABBITMQ_PASSWORD}@127.0.0.1:5672/
    mode: forward
    queues: [orders]
    pull: {queues: {cell07.downlink: downlink}, user: backend}

roles:
  device: {put: [orders], get: ["devices.%u"]}
password_file: {path: passwd, roles: [device]}
users:
  backend: {put: [downlink, "devices.*"]}

limits:
  user_queues: 200_000  # the back end makes an inbox for each device
  store: 200GiB
