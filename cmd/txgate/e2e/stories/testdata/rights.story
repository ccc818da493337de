config
| queues: {q: {}}

# Permission is checked before existence.
device d mallory
> put id=1 queue=nowhere body=x
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> get tx=G begin id=1 queue=nowhere
< error code=SECURITY_ERROR_GET_NOT_ALLOWED
> publish id=2 topic=t body=x
< error code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
> call id=3 service=nothing body=x
< error code=SECURITY_ERROR_CALL_NOT_ALLOWED

# Transactions, ids and replies belong to the pair of user and client.
device d bob
> put tx=X begin id=1 queue=q body=bobs
< ok state=open
> call id=3 service=nothing body=x
< error code=NO_SUCH_SERVICE
device d mallory
> backout tx=X
< error code=TX_UNKNOWN

# With user and pass a command runs as that user, and only its sender hears the reply.
> commit tx=X user=bob pass=wrong
< error code=SECURITY_ERROR_NOT_AUTHENTICATED
> commit tx=X user=bob
< error code=SECURITY_ERROR_NOT_AUTHENTICATED
> put tx=X id=2 queue=q user=bob pass=bob-secret body=borrowed
< ok state=open count=2
> {"op":"commit","tx":"X","count":2,"user":"bob","pass":"bob-secret"}
< {"status":"ok","state":"committed"}

device d alice
> get tx=G begin id=1 queue=q
< ok from=bob
| bobs
> get tx=G id=2 queue=q
< ok from=bob
| borrowed

# No command forges a reply, or runs another.
> publish id=forged topic=/proxy/responses/d body=ok
< error id=forged code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
> publish id=nested topic=/proxy/commands/d body=put queue=q
< error id=nested code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
