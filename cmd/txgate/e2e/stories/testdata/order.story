# Guarantee 3: commands run in order, and a queue delivers in commit order.
> put tx=X begin id=1 queue=q body=x1
> put tx=Y begin id=1 queue=q body=y1
> put tx=X id=2 queue=q body=x2
> commit tx=Y count=1
> commit tx=X count=2
< ok op=put tx=X id=1
< ok op=put tx=Y id=1
< ok op=put tx=X id=2
< ok op=commit tx=Y
< ok op=commit tx=X
holds q y1 x1 x2

# A waiting get answers out of turn, and delays nothing behind it.
> get tx=G begin id=1 queue=q wait=1m
> put id=other queue=elsewhere body=first
< ok op=put id=other
device second
> put id=1 queue=q body=awaited
< ok state=committed
device producer1
< ok op=get tx=G state=open count=1
| awaited
> get tx=G id=2 queue=q wait=50ms
< ok op=get id=2 count=1 empty=true
