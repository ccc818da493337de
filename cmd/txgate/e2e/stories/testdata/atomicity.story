# Guarantee 2: all or nothing, over queues, topics and groups.
config
| queues:
|   a: {}
|   b: {}
|   locked: {}
|   one: {max_depth: 1}
|   bound: {topics: ["plant/#"]}
| groups:
|   plant: {queues: [a, b], topics: [plant/all], udp: "$udp"}
|   secret: {queues: [a, locked]}
device watcher alice
subscribe plant/#

device producer1
> multicast tx=X begin id=1 group=plant body=never
< ok op=multicast state=open count=1
> publish tx=X id=2 topic=plant/boiler retain body=never
< ok count=2
holds a
holds bound
> backout tx=X
< ok state=backed_out

# Each destination of a multicast is checked as a put.
> multicast id=m1 queues=a,locked body=never
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> multicast id=m2 group=secret body=never
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> multicast id=m3 queues=a,nowhere body=never
< error code=NO_SUCH_QUEUE
> multicast id=m4 group=nobody body=never
< error code=NO_SUCH_GROUP

# A queue that fills up before the commit backs all of it out.
> put tx=Y begin id=1 queue=a body=never
< ok count=1
> put tx=Y id=2 queue=one body=never
< ok count=2
> put id=filler queue=one body=filler
< ok state=committed
> commit tx=Y
< error state=backed_out code=QUEUE_FULL

> multicast tx=Z begin id=1 group=plant body=group
< ok count=1
> {"op":"multicast","tx":"Z","id":2,"queues":["a","b"],"body":"list"}
< {"status":"ok","count":2}
> publish tx=Z id=3 topic=plant/boiler retain body=hot
< ok count=3
> commit tx=Z count=3
< ok state=committed
publish plant/ordinary plain

holds a group list
holds b group list
holds one filler
holds bound group hot plain
datagram group
device watcher alice
receives plant/all group
receives plant/boiler hot
receives plant/ordinary plain
device latecomer
subscribe plant/#
receives plant/boiler hot
