# Plain MQTT puts and consumes through /proxy/queues.
device snoop alice
subscribe #
refused /proxy/queues/+
refused /proxy/queues/#
device nobody mallory
refused /proxy/queues/q

device producer1
publish /proxy/queues/q one
> put id=1 queue=q body=two
< ok state=committed

# A wildcard consumed neither, and saw no command.
publish marker end
device snoop alice
receives marker end
disconnect

device consumer
subscribe /proxy/queues/q
receives /proxy/queues/q one
receives /proxy/queues/q two
