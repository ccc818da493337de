# The config of the container image, where it is /data/txgate.yaml. It does not
# start until there is a user; see docs/install.md.

mqtt:
  listen: [tcp://0.0.0.0:1883]  # with the tls section below: [tls://0.0.0.0:8883]
http:
  listen: 0.0.0.0:8080
# tls: {cert: server.pem, key: server.key}

queues:
  "*": {}  # made on first use

roles:
  app: {put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"]}

password_file: passwd
