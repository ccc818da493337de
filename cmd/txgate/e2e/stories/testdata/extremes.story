# The largest numbers overflow nothing, on a 32-bit machine either.
config
| queues: {q: {}}
| limits: {packet: 2000}
> fragment tx=X begin timeout=876000h msg=m part=1 queue=q ttl=876000h body=$kilobyte
< ok state=assembling
> fragment tx=X msg=m part=2 body=$kilobyte
< ok state=assembling
> fragment tx=X msg=m part=2147483647 body=x
< error code=LIMIT_EXCEEDED
> fragment tx=X msg=m part=3 last body=end
< ok count=1
> commit tx=X count=2147483647
< error code=COUNT_MISMATCH
> commit tx=X count=4294967297
< error code=BAD_COMMAND
> commit tx=X count=1
< ok state=committed
> put queue=q delay=876000h ttl=876000h body=never
< ok state=committed

> get tx=G begin id=1 queue=q wait=876000h max=2147483647
< ok message_id=$id size=2003 more=true
| $kilobyte$kilobyte
> read tx=G message_id=$id offset=2000 max=2147483647
< ok offset=2000
| end
> read tx=G message_id=$id offset=4294967296
< error code=BAD_COMMAND
> commit tx=G count=1
< ok state=committed
holds q
holds dead
