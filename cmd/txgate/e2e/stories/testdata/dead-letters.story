# Guarantee 10: no message vanishes.
config
| queues:
|   fragile: {max_deliveries: 2}
|   brief: {ttl: 50ms, dead_letter: graveyard}
|   q: {}
|   graveyard: {}
> put id=1 queue=fragile p.kept=yes body=poison
< ok state=committed
> get tx=A begin id=1 queue=fragile
< ok message_id=$poison deliveries=1
| poison
> backout tx=A
< ok state=backed_out
restart
> get tx=B begin id=1 queue=fragile
< ok deliveries=2
| poison
> backout tx=B
< ok state=backed_out
holds fragile
> get tx=D begin id=1 queue=dead wait=1m
< ok message_id=$poison from=bob p.kept=yes origin=fragile reason=max_deliveries
| poison

# A message expires by its own ttl, or its queue's, though nobody asks for it.
> put id=2 queue=q ttl=50ms body=stale
< ok state=committed
> get tx=D id=2 queue=dead wait=1m
< ok origin=q reason=expired
| stale
> put id=3 queue=brief ttl=1h body=lasting
< ok state=committed
> put id=4 queue=brief body=fleeting
< ok state=committed
> get tx=D id=3 queue=graveyard wait=1m
< ok origin=brief reason=expired
| fleeting
> commit tx=D count=3
< ok state=committed
holds q
holds brief lasting
holds dead
