# A hub that takes the messages of edge.yaml. See docs/forwarding.md.
# Copy this file, since the first command writes to it:
#
#   txgate user passwd edge1 --config hub.yaml
#   txgate serve --config hub.yaml

data: hub-data
mqtt:
  listen: [tcp://127.0.0.1:1884]
http:
  listen: 127.0.0.1:8443
  # For edges on other machines, with the tls section below:
  # listen: 0.0.0.0:8443
# tls: {cert: server.pem, key: server.key}

queues:
  hub.orders: {max_depth: 1000000}
  hub.telemetry: {topics: ["sensors/#"], ttl: 7d}

roles:
  # These rights decide for every device behind an edge.
  edge: {put: [hub.orders], publish: ["sensors/#"]}

users:
  edge1: {roles: [edge]}
  # Anyone on this machine. Replace it with real users before opening a listener.
  anonymous: {get: ["hub.*", dead], subscribe: ["sensors/#"]}
