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
> read tx=S message_id=000000000000000000000000 offset=0
< error code=BAD_COMMAND
> commit tx=S count=1
< ok state=committed
> read tx=S message_id=$long offset=0
< error code=TX_FINISHED
holds q
