# One machine, no logins: fixed queues for trying things out.
#
#   txgate serve --config configs/local.yaml

mqtt:
  listen: [tcp://127.0.0.1:1883]
http:
  listen: 127.0.0.1:8080

queues:
  orders: {max_depth: 100000, max_deliveries: 5}
  stock: {}
  telemetry: {topics: ["sensors/#"], ttl: 7d}  # gets a copy of each publish

groups:
  shop: {queues: [orders, stock], topics: [shop/sales]}

users:
  anonymous:  # everyone who connects without a login
    put: [orders, stock]
    get: ["*"]
    publish: ["sensors/#", "shop/#"]
    subscribe: ["#"]
    admin: true
