# The cases under "Fine points" in the manual.

# The verb begin and the flag begin do not repeat each other.
> begin tx=A timeout=1h
< ok state=open
> begin tx=A timeout=2h
< ok state=open duplicate=true
> put tx=A begin id=1 queue=q body=never
< error state=backed_out code=ID_REUSED

# An empty transaction commits, and its begin may be resent.
> begin tx=B
< ok state=open count=0
> commit tx=B
< ok state=committed count=0
> begin tx=B
< ok state=committed duplicate=true

# A default that is written out is the same content. A body may be empty.
> put id=1 queue=defaults
< ok state=committed
> put id=1 queue=defaults priority=4 delay=0s ttl=0s
< ok state=committed duplicate=true
> get tx=C begin id=1 queue=defaults
< ok size=0

# A repeated get has no message once its transaction is committed.
> commit tx=C
< ok state=committed
> get tx=C begin id=1 queue=defaults
<= ok op=get id=1 tx=C state=committed count=1 duplicate=true

# A queue that is listed twice gets one copy.
> multicast id=2 queues=q,q body=one
< ok state=committed count=1
holds q one

# Lone ids and transaction names are apart; lone ids and msg names are not.
> put tx=2 begin id=1 queue=q body=never
< ok state=open
> fragment msg=2 part=1 queue=q body=never
< error code=ID_REUSED

# A part that comes again with other content discards its message.
> fragment msg=M part=2 body=old
< ok state=assembling missing=1
> fragment msg=M part=2 body=new
< error code=ID_REUSED
> status msg=M
< error code=TX_UNKNOWN

# A part beyond the last is refused, and the others are kept.
> fragment msg=N part=2 last body=b
< error missing=1 code=FRAGMENT_MISSING
> fragment msg=N part=3 body=c
< error state=assembling code=BAD_COMMAND
> fragment msg=N part=1 quiet queue=q body=a
< ok state=committed
holds q ab

# In a transaction, status tells of a message only while it is assembling.
> fragment tx=D begin msg=m part=2 body=b
< ok state=assembling
> status tx=D msg=m
< ok state=assembling missing=1
> status tx=D msg=unheard
< ok state=open count=0

# An instance that does not exist is empty, and closing it is no error.
> get tx=E begin id=1 app=nobody
< ok empty=true
> close app=nobody
< ok op=close app=nobody

> publish id=3 topic=/proxy/queues/q body=never
< error code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
holds q

> put id=4 quiet queue=q body=never
< error code=BAD_COMMAND

# A malformed operation may have been new work under an old name.
> put tx=B id=1 queue=q priority=11
< error state=committed code=BAD_COMMAND
> commit tx=B
< error state=committed code=TX_FINISHED
> status tx=B
< ok state=committed

> {"op":"begin","tx":5,"timeout":"50ms"}
< {"status":"ok"}
< {"status":"error","op":"timeout","tx":5,"state":"backed_out","code":"TX_FINISHED"}
