# An empty get opens nothing, and is not counted.
> get tx=G begin id=1 queue=q
< ok op=get id=1 tx=G empty=true
> status tx=G
< error code=TX_UNKNOWN

# In an open transaction its repeat is empty too, so a device polls with a new id.
> begin tx=G
< ok state=open
> get tx=G id=1 queue=q
< ok state=open count=0 empty=true
> put id=1 queue=q body=first
< ok state=committed
> put id=2 queue=q body=second
< ok state=committed
> get tx=G id=1 queue=q
< ok count=0 empty=true duplicate=true
> get tx=G id=2 queue=q
< ok count=1 message_id=$first from=bob size=5 deliveries=1
| first

# Nobody else gets it meanwhile. A backout returns it to its place.
device rival
> get tx=R begin id=1 queue=q
< ok count=1
| second
> backout tx=R
< ok state=backed_out
device producer1
> backout tx=G
< ok state=backed_out

# A worker gets, answers and commits as one.
> get tx=H begin id=1 queue=q
< ok message_id=$first deliveries=2
| first
> put tx=H id=2 queue=answers body=done
< ok count=2
> commit tx=H count=2
< ok state=committed
holds q second
holds answers done
