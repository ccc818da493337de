# A gateway on a bad link. It commits here, and hands its messages to hub.yaml
# whenever that can be reached. See docs/forwarding.md.
#
#   HUB_PASSWORD=… txgate serve --config edge.yaml

data: edge-data
mqtt:
  listen: [tcp://127.0.0.1:1883]

remotes:
  hub:
    # From another machine: https://edge1:${HUB_PASSWORD}@hub.example:8443/soap
    url: "http://edge1:${HUB_PASSWORD}@127.0.0.1:8443/soap"
    queues: ["hub.*"]
    topics: ["sensors/#"]
    mode: forward

users:
  # Anyone on this machine. Replace it with real users before opening a listener.
  anonymous: {put: ["hub.*"], publish: ["sensors/#"], get: [dead]}
