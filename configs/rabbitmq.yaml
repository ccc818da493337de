# Devices commit into a RabbitMQ that you already run. There, declare the quorum
# queues orders and answers, and make the gateway's user:
#
#   rabbitmqctl add_user txgate "$RABBITMQ_PASSWORD"
#   rabbitmqctl set_permissions txgate '' '^amq\.(default|topic)$' '^(orders|answers)$'
#
# Copy this file, since the first command writes to it:
#
#   txgate user add till-7 --role device --config rabbitmq.yaml
#   txgate serve --config rabbitmq.yaml

mqtt:
  listen: [tcp://127.0.0.1:1883]

remotes:
  rabbit:
    url: amqp://txgate:${RABBITMQ_PASSWORD}@127.0.0.1:5672/
    queues: [orders]
    topics: ["sensors/#"]  # sensors/till-7/door is sensors.till-7.door on amq.topic
    mode: direct           # forward keeps accepting while RabbitMQ is down
    pull:
      queues: {answers: inbox}

queues:
  inbox: {max_depth: 100000}

roles:
  device:
    put: [orders]
    get: [inbox]
    publish: ["sensors/%u/#"]
