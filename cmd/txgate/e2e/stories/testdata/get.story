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

# max bounds the whole reply, and read fetches the rest.
> put id=3 queue=q body=0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ
< ok state=committed
> get tx=S begin id=1 queue=q max=20
< error code=TOO_LARGE
> get tx=S begin id=1 queue=q max=125
< ok message_id=$long size=62 deliveries=1 more=true
| 0123456789
> read tx=S message_id=$long offset=10
< ok op=read tx=S offset=10 size=62
| abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ
> {"op":"read","tx":"S","message_id":"$long","offset":60}
< {"status":"ok","body":"YZ"}
> read tx=S message_id=$first offset=0
< error code=BAD_COMMAND
> commit tx=S count=1
< ok state=committed
> read tx=S message_id=$long offset=0
< error code=TX_FINISHED
holds q
