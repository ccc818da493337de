# Devices stay on the Mosquitto that they have, and gain transactions. Copy this
# file with mosquitto.conf and mosquitto.acl, and in that directory run:
#
#   mosquitto_passwd -c mosquitto.passwd txgate
#   mosquitto_passwd mosquitto.passwd till-7
#   mosquitto_passwd mosquitto.passwd backend
#   mosquitto -c mosquitto.conf &
#   BROKER_PASSWORD=… txgate serve --config beside-mosquitto.yaml

mqtt:
  broker:
    url: tcp://127.0.0.1:1883
    username: txgate
    password: ${BROKER_PASSWORD}
    identity: topic  # mosquitto.acl ties <client> to the user
    capture: {"sensors/#": telemetry}
http:
  listen: 127.0.0.1:8080

queues:
  orders: {max_depth: 1000000}
  telemetry: {max_bytes: 2GiB, ttl: 7d}
  "devices.*": {max_depth: 1000, ttl: 30d}

roles:
  device:
    put: [orders]
    get: ["devices.%u"]
    publish: ["sensors/%u/#"]

# Mosquitto's users are the gateway's. Send both SIGHUP after a change.
password_file: {path: mosquitto.passwd, roles: [device]}

users:
  backend:
    put: ["devices.*"]
    get: [orders, telemetry, dead]
    publish: ["announcements/#"]
    admin: true
