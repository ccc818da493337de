# A message on a command queue runs as a command of its sender.
config
| queues:
|   commands: {commands: true}
|   "*": {}
device watcher alice
subscribe news

device producer1
> put id=1 queue=commands reply_to=answers corr=c1 body=put tx=X begin id=1 queue=q body=staged
< ok state=committed
> put id=2 queue=commands reply_to=answers corr=c2 body=publish tx=X id=2 topic=news body=extra
< ok state=committed
> put id=3 queue=commands reply_to=answers corr=c3 body=commit tx=X count=2
< ok state=committed
> get tx=G begin id=1 queue=answers wait=1m
< ok corr=c1
| ok op=put id=1 tx=X state=open count=1
> get tx=G id=2 queue=answers wait=1m
< ok corr=c2
| ok op=publish id=2 tx=X state=open count=2
> get tx=G id=3 queue=answers wait=1m
< ok corr=c3
| ok op=commit tx=X state=committed count=2
> commit tx=G
< ok state=committed
holds q staged
device watcher alice
receives news extra

# It has its sender's rights and no more. The queue's name is the client.
device producer1
> put id=4 queue=commands body=put id=4 queue=locked body=never
< ok state=committed
> put id=5 queue=commands reply_to=answers body=status tx=X
< ok state=committed
> get tx=H begin id=1 queue=answers wait=1m
< ok count=1
| ok op=status tx=X state=committed count=2
holds locked
restart
device commands
> status tx=X
< ok state=committed
holds q

# One whose reply could not be put is dead-lettered without being run.
device producer1
> put id=6 queue=commands reply_to=locked body=put queue=q body=never
< ok state=committed
> put id=7 queue=commands reply_to=commands body=put queue=q body=never
< ok state=committed
> get tx=D begin id=1 queue=dead wait=1m
< ok origin=commands reply_to=locked
| put queue=q body=never
> get tx=D id=2 queue=dead wait=1m
< ok origin=commands reply_to=commands
| put queue=q body=never
holds q
