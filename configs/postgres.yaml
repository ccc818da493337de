# Gateways that share one PostgreSQL database. Give each this file, and put any
# TCP load balancer in front. Copy it, since the txgate user commands write to it:
#
#   createuser --pwprompt txgate && createdb --owner txgate txgate
#   export DATABASE_PASSWORD=…
#   txgate user add till-7 --role device --config postgres.yaml
#   txgate user passwd backend --config postgres.yaml
#   txgate serve --config postgres.yaml

store: postgres://txgate:${DATABASE_PASSWORD}@127.0.0.1:5432/txgate

mqtt:
  listen: [tcp://127.0.0.1:1883]
  # For other machines, with the tls section below:
  # listen: [tls://0.0.0.0:8883]
http:
  listen: 127.0.0.1:8080
# tls: {cert: server.pem, key: server.key, client_ca: devices.pem}

queues:
  orders: {max_depth: 1000000}
  telemetry: {topics: ["sensors/#"], max_bytes: 2GiB, ttl: 7d}
  "devices.*": {max_depth: 1000, ttl: 30d}

roles:
  device:
    put: [orders]
    get: ["devices.%u"]
    publish: ["sensors/%u/#"]
    subscribe: ["announcements/#"]

users:
  backend:
    get: [telemetry, dead]
    publish: ["announcements/#"]
    admin: true

# What the PostgreSQL role shop may do with txgate.put and txgate.get.
sql:
  shop: {get: [orders], put: ["devices.*"]}
