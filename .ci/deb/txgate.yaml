# Nobody can connect until there is a user:
#
#   sudo txgate user add NAME --role app --config /etc/txgate/txgate.yaml
#   sudo systemctl reload txgate
#
# Add --admin to open the console to that user. Every setting is described in
# /usr/share/doc/txgate/docs/configuration.md.

data: /var/lib/txgate

mqtt:
  listen: [tcp://127.0.0.1:1883]
  # For other machines, with the tls section below:
  # listen: [tcp://127.0.0.1:1883, tls://0.0.0.0:8883]
http:
  listen: 127.0.0.1:8080
# tls: {cert: server.pem, key: server.key}

queues:
  "*": {}  # made on first use

roles:
  app: {put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"]}

password_file: passwd
