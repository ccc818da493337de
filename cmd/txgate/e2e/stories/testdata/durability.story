# Guarantee 1: all that was acknowledged outlives kill -9.
> put id=lone queue=q body=lone
< ok state=committed
publish /proxy/queues/q published
> put tx=X begin id=1 queue=q body=staged
< ok state=open count=1
> put tx=X id=2 quiet queue=q body=quiet
> fragment msg=M part=1 queue=q body=half
< ok state=assembling
> get tx=G begin id=1 queue=q
< ok message_id=$held deliveries=1
| lone
restart

> status tx=X
< ok op=status tx=X state=open count=2
> get tx=G id=1 queue=q
< ok message_id=$held deliveries=1 duplicate=true
| lone
> commit tx=X count=2
< ok state=committed count=2
disconnect
> fragment msg=M part=2 last body=-and-half
< ok msg=M state=committed
> commit tx=G
< ok state=committed
restart

> put id=lone queue=q body=lone
< ok state=committed duplicate=true
holds q published staged quiet half-and-half
restart
holds q
