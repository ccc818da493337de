# Devices commit into an ActiveMQ Classic that you already run. It needs a STOMP
# connector, and a user txgate with the rights that docs/remotes.md lists. Set
# ACTIVEMQ_PASSWORD, and copy this file, since the first command writes to it:
#
#   txgate user add till-7 --role device --config activemq.yaml
#   txgate serve --config activemq.yaml

mqtt:
  listen: [tcp://127.0.0.1:1883]

remotes:
  activemq:
    url: stomp://txgate:${ACTIVEMQ_PASSWORD}@127.0.0.1:61613
    queues: [orders]
    topics: ["sensors/#"]  # sensors/till-7/door is the topic sensors.till-7.door
    mode: direct           # forward keeps accepting while ActiveMQ is down
    pull:
      queues: {answers: inbox}

queues:
  inbox: {max_depth: 100000}

roles:
  device:
    put: [orders]
    get: [inbox]
    publish: ["sensors/%u/#"]
