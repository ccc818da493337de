# Devices that may touch only what is theirs, and a back end that serves them.
# Copy this file, since the first two commands write to it:
#
#   txgate user add till-7 --role device --config devices.yaml
#   txgate user passwd backend --config devices.yaml
#   txgate serve --config devices.yaml

mqtt:
  listen: [tcp://127.0.0.1:1883]
  # For other machines, with the tls section below:
  # listen: [tls://0.0.0.0:8883]
http:
  listen: 127.0.0.1:8080
# tls: {cert: server.pem, key: server.key, client_ca: devices.pem}

queues:
  orders: {max_depth: 1000000, max_deliveries: 5}
  telemetry: {topics: ["sensors/#"], max_bytes: 2GiB, ttl: 7d}
  "devices.*": {max_depth: 1000, ttl: 30d}  # an inbox for each device, made on first use

roles:
  device:
    put: [orders]
    get: ["devices.%u"]  # %u is the user's name
    publish: ["sensors/%u/#"]
    subscribe: ["announcements/#"]

users:
  backend:
    put: ["devices.*"]
    get: [orders, telemetry, dead]
    publish: ["announcements/#"]
    subscribe: ["sensors/#"]
    admin: true
