config
| queues:
|   q: {}
|   shallow: {max_depth: 2}
|   small: {max_bytes: 1KiB}
| limits: {operations: 3, open_transactions: 2, message: 2KiB}

# Higher priorities come first, and commit order holds within one.
> put queue=q priority=0 body=low
> put queue=q body=normal1
> put queue=q priority=9 body=high
> put queue=q priority=4 body=normal2
< ok state=committed
< ok state=committed
< ok state=committed
< ok state=committed
holds q high normal1 normal2 low

# A delayed message holds up no other, and outlives a restart.
> put queue=q delay=1h body=much-later
< ok state=committed
> put queue=q body=now
< ok state=committed
holds q now
> put queue=q delay=300ms body=soon
< ok state=committed
restart
> get tx=G begin id=1 queue=q wait=1m
< ok count=1
| soon
> commit tx=G
< ok state=committed
holds q

# A full queue refuses, and takes the same id once there is room.
repeat 2 put id=s$n queue=shallow body=s$n
> put id=s3 queue=shallow body=s3
< error code=QUEUE_FULL
holds shallow s1 s2
> put id=s3 queue=shallow body=s3
< ok state=committed
> put id=b1 queue=small body=$kilobyte
< ok state=committed
> put id=b2 queue=small body=$kilobyte
< error code=QUEUE_FULL

> put id=huge queue=q body=$kilobyte$kilobyte$kilobyte
< error code=TOO_LARGE
> put id=lost queue=nowhere body=x
< error code=NO_SUCH_QUEUE
> begin tx=X
< ok state=open
repeat 3 put tx=X id=$n queue=q body=x
> put tx=X id=4 queue=q body=x
< error state=open count=3 code=LIMIT_EXCEEDED
> begin tx=Y
< ok state=open
> begin tx=Z
< error code=LIMIT_EXCEEDED
