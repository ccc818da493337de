# A session is an ordered group that one consumer at a time receives.
> batch id=1
| put queue=q session=a body=a1
| put queue=q session=a priority=9 body=a2
| put queue=q session=b body=b1
| put queue=q session=a end body=a3
| put queue=q body=free
< ok count=5

device first
> get tx=1 begin id=1 queue=q
< ok session=a
| a1
> commit tx=1
< ok state=committed
restart

device second
> get tx=1 begin id=1 queue=q session=a
< ok empty=true
> get tx=1 begin id=1 queue=q
< ok session=b
| b1
> get tx=1 id=2 queue=q
< ok count=2
| free
> get tx=1 id=3 queue=q
< ok empty=true
> commit tx=1
< ok state=committed count=2

device first
> get tx=2 begin id=1 queue=q session=a
< ok session=a
| a2
> get tx=2 id=2 queue=q session=a
< ok session=a end=true
| a3
> commit tx=2
< ok state=committed

# After its end, the name is free for anyone.
> put id=2 queue=q session=a body=again
< ok state=committed
device second
> get tx=2 begin id=1 queue=q session=a
< ok session=a
| again
